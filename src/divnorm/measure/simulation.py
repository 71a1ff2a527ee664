"""Capacity by simulation at each ReLU, on the same manifolds as the mean-field measurement."""

from typing import Any

import pandas as pd

from divnorm.analysis.manifolds.errors import NotMeasurableError, SolverError
from divnorm.analysis.manifolds.simulation import simulated_capacity
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.manifold_samples import Sampling, ensembles
from divnorm.measure.operations import operations_of

RESULTS = ("capacity", "upper_bound", "critical_features")


def measure(checkpoint: Checkpoint, *, trials: int, **sampling: Any) -> pd.DataFrame:
    relus = [step for step in operations_of(checkpoint.model) if step.kind == "relu"]
    rows = []
    for ensemble in ensembles(checkpoint, relus, Sampling(**sampling)):
        row = {**ensemble.description, **dict.fromkeys(RESULTS), "problem": None}
        try:
            result = simulated_capacity(ensemble.manifolds, trials=trials, seed=ensemble.seed)
            row |= {name: getattr(result, name) for name in RESULTS}
        except (NotMeasurableError, SolverError) as error:
            row["problem"] = str(error)
        rows.append(row)
    return pd.DataFrame(rows)
