"""What a claim is made of, and what it may read of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from divnorm.claims.resampling import Bootstrap
from divnorm.claims.verdict import NO_VERDICT, ClaimedRange
from divnorm.results.inputs import RunRef
from divnorm.results.reader import Results
from divnorm.results.record import Record
from divnorm.spec.families import Norms

ModelPair = tuple[Norms, Norms]
Compare = Callable[[np.ndarray, np.ndarray], np.ndarray]


class NotTested(Exception):
    """Says why this study cannot test a claim."""


@dataclass(frozen=True)
class SeedResults:
    """One model's results for one seed: a run, or in the sweep one for each cell."""

    results: Results
    runs: list[RunRef]
    bootstrap: Bootstrap

    @property
    def record(self) -> Record:
        return self.results.records[self.runs[0].id]

    def file(self, name: str) -> pd.DataFrame:
        return self.results.read(self.runs[0], name)

    def measured(self, name: str) -> pd.DataFrame:
        return self.file(self.results.inputs.measurements[name].file)

    def settings(self, name: str) -> dict[str, Any]:
        return self.results.inputs.measurements[name].settings

    def cells(self) -> list["SeedResults"]:
        return [SeedResults(self.results, [run], self.bootstrap) for run in self.runs]


class OtherMeasure(NamedTuple):
    """Another way to measure a quantity. It is shown beside the paper's way, and decides nothing."""

    name: str
    quantity: "Quantity"


@dataclass(frozen=True)
class Quantity:
    """Something about one model. Its function returns a row for each resample, from `SeedResults.bootstrap`."""

    evidence: str  # its name in evidence.py
    resampled: str  # what the bootstrap draws
    of: Callable[[SeedResults], np.ndarray]
    needs_every_run: bool = False  # a run that did not learn may be the very one that refutes the claim
    is_maximum: bool = False  # of all runs: a fact about them, with no sampling error
    details: Callable[[Results], str] | None = None  # a sentence on what it comes to in this study
    beside: OtherMeasure | None = None


@dataclass(frozen=True)
class Statistic:
    """`of` gets the quantity for each of `models`, and returns the claim's comparisons, with the same rows.

    Of several comparisons, the least favourable counts.
    """

    quantity: Quantity
    models: tuple[Norms, ...]
    of: Callable[[Sequence[np.ndarray]], np.ndarray]
    is_correlation: bool = False
    parts: tuple[tuple[Norms, ...], ...] = ()  # the pairs or single models, which share the comparisons in order
    is_mean: bool = False  # of all its parts


@dataclass(frozen=True)
class Claim:
    id: str
    text: str
    measure: str  # the statistic in words, with its unit
    statistic: Statistic
    claimed: ClaimedRange
    paper: float | None = None  # its value of the statistic
    aside: str = ""
    primary: bool = False

    @property
    def is_judged(self) -> bool:
        return self.claimed != NO_VERDICT

    def measured_as(self, quantity: Quantity) -> "Claim":
        return replace(self, statistic=replace(self.statistic, quantity=quantity))


def on_average(statistic: Statistic) -> Statistic:
    """The mean of its comparisons, for what the paper says "tends to" hold, or holds "generally"."""
    return replace(statistic, of=lambda values: np.mean(statistic.of(values), axis=1), is_mean=True)


def each(quantity: Quantity, *models: Norms) -> Statistic:
    return Statistic(quantity, models, np.column_stack, parts=tuple((model,) for model in models))


def minus(quantity: Quantity, first: Sequence[Norms], second: Sequence[Norms]) -> Statistic:
    """Each of the first models less each of the second."""
    return differences(quantity, *((one, other) for one in first for other in second if one != other))


def differences(quantity: Quantity, *pairs: ModelPair, compare: Compare = np.subtract) -> Statistic:
    models = tuple(dict.fromkeys(model for pair in pairs for model in pair))

    def of(values: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack([compare(*(values[models.index(model)] for model in pair)) for pair in pairs])

    return Statistic(quantity, models, of, parts=pairs)


def percent_more(quantity: Quantity, first: Norms, second: Norms) -> Statistic:
    return differences(quantity, (first, second), compare=lambda one, other: 100 * (one / other - 1))
