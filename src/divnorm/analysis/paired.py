"""The mean of paired differences, with its interval."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def mean_with_interval(differences: Sequence[float]) -> tuple[float, float, float]:
    """The mean and the ends of its 95% interval from Student's t. One difference has no interval.

    >>> [round(each, 2) for each in mean_with_interval([1, 2, 3])]
    [2.0, -0.48, 4.48]
    """
    count = len(differences)
    mean = float(np.mean(differences)) if count else math.nan
    error = np.std(differences, ddof=1) / math.sqrt(count) if count > 1 else math.nan
    reach = float(error * stdtrit(count - 1, 0.975))
    return mean, mean - reach, mean + reach
