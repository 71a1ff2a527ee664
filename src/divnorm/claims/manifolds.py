"""The quantities behind claims M: manifold capacity and geometry."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import scipy

from divnorm.claims.claim import OtherMeasure, Quantity, SeedResults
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

    def of(measurement: str, run: SeedResults) -> np.ndarray:
        mean: np.ndarray = _by_layer(run, run.measured(measurement), column, layers).mean(axis=1)
        return mean

    return _by_theory(of) if column == "capacity" else Quantity("manifolds", "samples", partial(of, "manifolds_relu"))


def _by_theory(of: Callable[[str, SeedResults], np.ndarray]) -> Quantity:
    """The paper's capacity is the mean-field one. The simulated one needs no assumptions, and is shown beside it."""
    simulated = OtherMeasure(
        "simulated capacity", Quantity("simulation", "samples", partial(of, "manifolds_simulated"))
    )
    return Quantity("manifolds", "samples", partial(of, "manifolds_relu"), beside=simulated)


def _capacity_and_accuracy(measurement: str, run: SeedResults) -> np.ndarray:
    """(resamples, 2). The accuracy is the paper's score: on augmented images, where the data set has that score."""
    capacity, record = _by_layer(run, run.measured(measurement), "capacity", LAST).mean(axis=1), run.record
    augmented = record.validation_accuracy_augmented
    accuracy = record.validation_accuracy if augmented is None else augmented
    return np.column_stack([capacity, np.full(len(capacity), accuracy)])


def correlation_over_models(pairs: Sequence[np.ndarray]) -> np.ndarray:
    capacity, accuracy = np.stack(pairs, axis=-1).transpose(1, 0, 2)
    return np.asarray(scipy.stats.pearsonr(capacity, accuracy, axis=1).statistic)


def _both_capacities(run: SeedResults) -> list[np.ndarray]:
    return [_by_layer(run, run.measured(name), "capacity", ALL) for name in ("manifolds_relu", "manifolds_simulated")]


def _gap(run: SeedResults) -> np.ndarray:
    """In percent, averaged over the ReLUs that have both capacities."""
    theory, simulation = _both_capacities(run)
    gap: np.ndarray = 100 * (theory / simulation - 1)
    return gap[:, np.isfinite(gap[0])].mean(axis=1)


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


CAPACITY_AND_ACCURACY = _by_theory(_capacity_and_accuracy)
GAP_TO_SIMULATION = Quantity("simulation", "samples", _gap)
AGREEMENT_WITH_SIMULATION = Quantity("simulation", "samples", _agreement)
DIVISIVE_STEP = Quantity("divisive steps", "samples", _divisive_step)
