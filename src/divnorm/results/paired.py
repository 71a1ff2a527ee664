"""The difference between two models, paired by seed, and its interval. Every table, figure and claim uses this one."""

import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

LEVEL = 0.95
# With fewer, values that are all alike would happen by chance more often than the level allows. Zeros are never
# enough: that two models agree on a hundred images does not show that they are within a point.
ENOUGH_WITHOUT_SPREAD = 6
ROUNDING = 1e-9  # a standard error below this share of its value is no spread


class ComparisonEstimates(NamedTuple):
    """One entry for each comparison."""

    value: np.ndarray
    error: np.ndarray
    n: np.ndarray

    def reach(self, tail: float = (1 - LEVEL) / 2) -> np.ndarray:
        """Half the width of each interval from Student's t, or NaN where the values give no interval.

        >>> over_seeds(np.array([[1, 2, 5], [2, 2, np.nan], [3, 2, np.nan]])).reach().round(2).tolist()
        [2.48, nan, nan]
        """
        value, error, n = self
        no_spread = (error <= ROUNDING * np.abs(value)) & ((n < ENOUGH_WITHOUT_SPREAD) | (value == 0))
        reach: np.ndarray = np.where(no_spread, np.nan, error) * stdtrit(n - 1, 1 - tail)
        return reach


def over_seeds(values: np.ndarray) -> ComparisonEstimates:
    """`values` is (seeds, comparisons), and NaN where a seed lacks a run."""
    n = np.isfinite(values).sum(axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one seed has no error
        return ComparisonEstimates(np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1) / np.sqrt(n), n)


def paired_by_seed(
    values: pd.DataFrame,
    by: list[str],
    pair: Sequence[str],
    pretrained: Collection[str] = (),
    failed: Collection[tuple[str, int]] = (),
) -> pd.DataFrame:
    """Each `difference` between the pair's values of one `seed`, one `quantity` and one value of the columns `by`.

    `values` also has the columns `model` and `value`. A pretrained model is set against each seed. `failed` has the
    model and seed of each run that failed to learn. Such a run counts, since leaving it out would flatter its model.
    """
    keys = ["quantity", *by]
    has_failed = np.array([run in failed for run in zip(values.model, values.seed, strict=True)], bool)
    values = values.assign(has_failed=has_failed)
    one, other = (values[values.model == name][[*keys, "seed", "value", "has_failed"]] for name in pair)
    seeded = ["seed"] if set(pair).isdisjoint(pretrained) else []
    both = one.merge(other, on=[*keys, *seeded], suffixes=("", "_of_baseline"))
    if pair[0] in pretrained:
        both["seed"] = both.seed_of_baseline
    return both.assign(model=pair[0], baseline=pair[1], difference=both.value - both.value_of_baseline)


def mean_differences(seeds: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """From `paired_by_seed`, the mean and the interval of each number that both models have."""
    keys, rows = ["model", "baseline", "quantity", *by], []
    for key, own in seeds.dropna(subset="difference").groupby(keys, sort=False, dropna=False):
        estimate = over_seeds(own.difference.to_numpy(float))
        mean, reach = float(estimate.value), float(estimate.reach())
        failed = int(own.has_failed.sum() + own.has_failed_of_baseline.sum())
        rows.append((*key, mean, mean - reach, mean + reach, len(own), failed))
    return pd.DataFrame(rows, columns=[*keys, "difference", "low", "high", "n", "runs_failed"])
