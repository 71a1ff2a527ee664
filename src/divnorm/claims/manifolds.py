"""The quantities behind claims M: manifold capacity and geometry."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from divnorm.claims.claim import Quantity, SeedResults
from divnorm.nn.architecture import BLOCKS
from divnorm.results.notes import counted, disjoint_samples
from divnorm.results.reader import Results

EARLY, INTERIOR, LAST, ALL = (1, 2, 3), (2, 3, 4, 5), (6, 7), (1, 2, 3, 4, 5, 6, 7)


def _by_layer(run: SeedResults, table: pd.DataFrame, column: str, layers: tuple[int, ...]) -> np.ndarray:
    """(resamples, layers). NaN for a layer that no sample could measure."""
    table = table[table["sample"] < disjoint_samples(run.results)]
    return run.bootstrap.mean(table.pivot(index="sample", columns="layer", values=column).reindex(columns=layers))


def at_relus(column: str, layers: tuple[int, ...]) -> Quantity:
    """Averaged over the layers."""
    return Quantity(
        "manifolds", "samples", lambda run: _by_layer(run, run.measured("manifolds_relu"), column, layers).mean(axis=1)
    )


def _both_capacities(run: SeedResults) -> list[np.ndarray]:
    return [_by_layer(run, run.measured(name), "capacity", ALL) for name in ("manifolds_relu", "manifolds_simulated")]


def _gap(run: SeedResults) -> np.ndarray:
    """In percent, with both signs, so that the largest is the size of the gap."""
    theory, simulation = _both_capacities(run)
    return 100 * np.hstack([theory / simulation - 1, 1 - theory / simulation])


def _agreement(run: SeedResults) -> np.ndarray:
    theory, simulation = _both_capacities(run)
    known = np.isfinite(theory[0] + simulation[0])
    if known.sum() < 2:
        return np.full(len(theory), np.nan)
    return np.asarray(scipy.stats.pearsonr(theory[:, known], simulation[:, known], axis=1).statistic)


def _divisive_step(run: SeedResults) -> np.ndarray:
    others = run.measured("manifolds_other")
    before = _by_layer(run, run.measured("manifolds_relu"), "capacity", BLOCKS)
    after = _by_layer(run, others[others.kind == "divisive"], "capacity", BLOCKS)
    change: np.ndarray = 100 * (after / before - 1).mean(axis=1)
    return change


def manifold_caveats(results: Results) -> Iterator[str]:
    if "manifolds_relu" not in results.inputs.measurements:
        return
    if (disjoint := disjoint_samples(results)) < results.inputs.measurements["manifolds_relu"].settings["samples"]:
        yield f"Images repeat after {counted(disjoint, 'sample')}; the rest are left out."
    ranks = results.measured("manifolds_relu")["rank"]
    if ranks.nunique() > 1:
        yield (
            f"From {ranks.min():g} to {ranks.max():g} directions were removed from the centres, which can itself make "
            "a difference in capacity, radius or dimension; analyses.mean_field.rank fixes their number."
        )


GAP_TO_SIMULATION = Quantity("simulation", "samples", _gap)
AGREEMENT_WITH_SIMULATION = Quantity("simulation", "samples", _agreement)
DIVISIVE_STEP = Quantity("divisive steps", "samples", _divisive_step)
