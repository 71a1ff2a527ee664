"""From repeated values of a statistic to an interval, and from an interval to a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from divnorm.results.paired import LEVEL, ComparisonEstimates

REPRODUCED, CONTRADICTED, INCONCLUSIVE, NOT_TESTED = "reproduced", "contradicted", "inconclusive", "not tested"
# What the same intervals are called in a row that earns no verdict.
WITHOUT_VERDICT = {REPRODUCED: "agrees", CONTRADICTED: "disagrees", INCONCLUSIVE: "unclear"}
NUMBER_ONLY = "number only"
Bounds = tuple[float, float, float]  # an estimate and the ends of its interval


@dataclass(frozen=True)
class ClaimedRange:
    """The open range in which the paper puts a statistic."""

    low: float = -math.inf
    high: float = math.inf

    def holds(self, value: Any) -> Any:
        return (self.low < value) & (value < self.high)

    def __str__(self) -> str:
        if math.isinf(self.low) or math.isinf(self.high):
            return f"above {self.low:g}" if math.isinf(self.high) else f"below {self.high:g}"
        return f"between {self.low:g} and {self.high:g}"


NO_VERDICT = ClaimedRange()  # of a row that gives only its number


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float
    n: int


def over_resamples(values: np.ndarray, n: int) -> ComparisonEstimates:
    """The bootstrap's standard error. Its percentiles would be far too narrow for five samples."""
    resampled = np.ma.masked_invalid(values[1:])
    error = resampled.std(axis=0).filled(np.nan) * math.sqrt(n / (n - 1)) if n > 1 else np.full(values.shape[1], np.nan)
    return ComparisonEstimates(values[0], error, np.full(len(error), n))


def interval(estimates: ComparisonEstimates, claimed: ClaimedRange) -> Interval:
    """A t interval for the comparison that is least favourable to the claim.

    To show that all comparisons hold, each may be judged by itself. To show that some one fails, the level is shared
    among them (Bonferroni), or the worst of many would often fail by chance.
    """
    value, n, tail = estimates.value, estimates.n, (1 - LEVEL) / 2
    alone, shared = (np.nan_to_num(estimates.reach(share), nan=np.inf) for share in (tail, tail / len(value)))
    lowest = value.min(), (value - alone).min(), (value + shared).min()
    highest = value.max(), (value - shared).max(), (value + alone).max()
    estimate, low, high = map(float, _worse(lowest, highest, claimed))
    return Interval(estimate, low, high, int(n.min()))


def _worse(lowest: Bounds, highest: Bounds, claimed: ClaimedRange) -> Bounds:
    """The comparison that is surely out of the range, or else the one that may be furthest out."""
    if math.isinf(claimed.low) or math.isinf(claimed.high):
        return highest if math.isinf(claimed.low) else lowest
    too_low = lowest[2] < claimed.low, claimed.low - lowest[1], claimed.low - lowest[0]
    too_high = highest[1] > claimed.high, highest[2] - claimed.high, highest[0] - claimed.high
    return lowest if too_low > too_high else highest


def p_value(found: Interval) -> float:
    """Two-sided, against zero, for the t interval of a single comparison."""
    error = (found.high - found.low) / 2 / stdtrit(found.n - 1, (1 + LEVEL) / 2)
    return float(2 * stdtr(found.n - 1, -abs(found.estimate) / error))


def survives_holm(p_values: Sequence[float]) -> list[bool]:
    """
    >>> survives_holm([0.04, 0.01, 0.03, 0.001])
    [False, True, False, True]
    """
    order = np.argsort(p_values)
    passes = np.sort(p_values) * np.arange(len(order), 0, -1) < 1 - LEVEL
    return list(map(bool, np.logical_and.accumulate(passes)[np.argsort(order)]))


def verdict(found: Interval, claimed: ClaimedRange) -> str:
    """
    >>> [verdict(Interval(0, low, low + 2, 3), ClaimedRange(low=0)) for low in (1, 0, -3)]
    ['reproduced', 'inconclusive', 'contradicted']
    """
    above = math.isinf(claimed.low) or found.low > claimed.low
    below = math.isinf(claimed.high) or found.high < claimed.high
    if above and below:
        return REPRODUCED
    return CONTRADICTED if found.high < claimed.low or found.low > claimed.high else INCONCLUSIVE
