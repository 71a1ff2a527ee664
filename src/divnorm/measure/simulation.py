"""Capacity by simulation at each ReLU, on the same images as the mean-field measurement."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from divnorm.analysis.manifolds.errors import NotMeasurableError, SolverError
from divnorm.analysis.manifolds.inputs import as_manifolds
from divnorm.analysis.manifolds.simulation import simulate
from divnorm.measure.manifold_samples import Ensemble, Row, Sampling, measure_ensembles
from divnorm.measure.network import MeasuredNetwork
from divnorm.tracing.layers import ACTIVATIONS

RESULTS = ("capacity", "upper_bound", "critical_features")


def measure(checkpoint: MeasuredNetwork, *, trials: int, **sampling: Any) -> pd.DataFrame:
    relus = [step for step in checkpoint.operations if step.kind in ACTIVATIONS]

    def row_of(ensemble: Ensemble) -> Row:
        def once(trial: str, compute: Callable[[], Any]) -> Any:  # at the paper's size, one row can take hours
            return checkpoint.steps.once("{sample}/{operation}/".format(**ensemble.description) + trial, compute)

        row = {**ensemble.description, **dict.fromkeys(RESULTS), "problem": None}
        try:
            result = simulate(as_manifolds(ensemble.manifolds), trials, ensemble.seed, once)
            row |= {name: getattr(result, name) for name in RESULTS}
        except (NotMeasurableError, SolverError) as error:
            row["problem"] = str(error)
        return row

    return measure_ensembles(checkpoint, relus, Sampling(**sampling), row_of)
