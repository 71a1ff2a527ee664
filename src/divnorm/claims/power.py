"""How likely a study is to confirm an effect of the paper's size, and how many seeds that takes."""

import math
from bisect import bisect_left

from scipy.special import nctdtr, stdtrit

WANTED_POWER = 0.8
MOST_SEEDS = 10**6


def power(effect: float, spread: float, seeds: int, error_rate: float) -> float:
    """The chance that a two-sided paired t test finds the effect's sign. `spread` is that of one seed's difference.

    >>> round(power(effect=1, spread=1, seeds=10, error_rate=0.05), 3)
    0.803
    """
    critical, shift = stdtrit(seeds - 1, 1 - error_rate / 2), abs(effect) / spread * math.sqrt(seeds)
    missed = nctdtr(seeds - 1, shift, critical)
    return 1.0 if math.isnan(missed) else float(1 - missed)  # SciPy gives NaN for a chance too small to compute


def seeds_needed(effect: float, spread: float, error_rate: float, at_least: int) -> int:
    counts = range(at_least, MOST_SEEDS)
    return at_least + bisect_left(counts, WANTED_POWER, key=lambda seeds: power(effect, spread, seeds, error_rate))
