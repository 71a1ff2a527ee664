"""Whether two samples differ."""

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
