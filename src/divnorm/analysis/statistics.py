"""Whether two samples differ, and by how much."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import finite


class SampleComparison(NamedTuple):
    first_median: float
    second_median: float
    first_skew: float
    second_skew: float
    ks_p: float
    mann_whitney_p: float


def compare_samples(first: ArrayLike, second: ArrayLike) -> SampleComparison:
    """Medians, skews (without bias correction), and two-sided Kolmogorov-Smirnov and Mann-Whitney p-values.

    Masked entries are left out.

    >>> round(compare_samples([1, 2, 3], [4, 5, 6]).mann_whitney_p, 9)  # 2 of the 20 orders are this far apart
    0.1
    """
    first, second = (each.compressed() if isinstance(each, np.ma.MaskedArray) else each for each in (first, second))
    a, b = finite(first, "first", axes=1).ravel(), finite(second, "second", axes=1).ravel()
    return SampleComparison(
        float(np.median(a)),
        float(np.median(b)),
        float(scipy.stats.skew(a)),
        float(scipy.stats.skew(b)),
        float(scipy.stats.ks_2samp(a, b, alternative="two-sided").pvalue),
        float(scipy.stats.mannwhitneyu(a, b, alternative="two-sided").pvalue),
    )


def mean_with_interval(differences: Sequence[float]) -> tuple[float, float, float]:
    """The mean and the ends of its 95% interval from Student's t. One difference has no interval.

    >>> [round(each, 2) for each in mean_with_interval([1, 2, 3])]
    [2.0, -0.48, 4.48]
    """
    count = len(differences)
    mean = float(np.mean(differences)) if count else math.nan
    error = np.std(differences, ddof=1) / math.sqrt(count) if count > 1 else math.nan
    reach = float(error * scipy.special.stdtrit(count - 1, 0.975))
    return mean, mean - reach, mean + reach
