"""Mean-field capacity, radius, dimension and centre correlation."""

from typing import Any

import pandas as pd

from divnorm.analysis.manifolds.capacity import measure_manifolds
from divnorm.analysis.manifolds.errors import NotMeasurableError, SolverError
from divnorm.analysis.manifolds.inputs import as_manifolds
from divnorm.analysis.manifolds.solver import solve_batch
from divnorm.errors import UserError
from divnorm.measure.manifold_samples import Ensemble, Row, Sampling, measure_ensembles
from divnorm.measure.network import MeasuredNetwork
from divnorm.tracing.layers import ACTIVATIONS

RESULTS = (
    "capacity",
    "radius",
    "dimension",
    "correlation",
    "rank",
    "stability",
    "residual_correlation",
    "search_cut_short",
)


def at_relus(checkpoint: MeasuredNetwork, **settings: Any) -> pd.DataFrame:
    return _measure(checkpoint, True, **settings)


def at_other_operations(checkpoint: MeasuredNetwork, **settings: Any) -> pd.DataFrame:
    return _measure(checkpoint, False, **settings)


def _measure(
    checkpoint: MeasuredNetwork, relus: bool, *, kappa: float, probes: int, rank: int | None, **sampling: Any
) -> pd.DataFrame:
    operations = checkpoint.operations
    chosen = [step for step in operations if (step.kind in ACTIVATIONS) == relus]

    def row_of(ensemble: Ensemble) -> Row:
        position = [step.operation for step in operations].index(str(ensemble.description["operation"]))
        row = {"position": position, **ensemble.description, **dict.fromkeys(RESULTS), "problem": None}
        try:
            clouds = as_manifolds(ensemble.manifolds)
            result = measure_manifolds(clouds, solve_batch, kappa=kappa, n_probes=probes, rank=rank, seed=ensemble.seed)
            row |= {name: getattr(result, name) for name in RESULTS}
        except (NotMeasurableError, SolverError) as error:
            row["problem"] = str(error)
        except ValueError as error:
            raise UserError(f"Cannot measure {row['operation']}: {error}") from error
        return row

    return measure_ensembles(checkpoint, chosen, Sampling(**sampling), row_of, by_class=True)
