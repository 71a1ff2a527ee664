"""Radial Fourier power of filters."""

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import Floats, finite


def radial_power(filters: ArrayLike) -> tuple[Floats, Floats]:
    """Frequencies (R,) in cycles per filter, and the power (..., R) of (..., H, W) filters at each.

    Squared magnitudes of the orthonormal DFT are summed over rings of rounded radius, so a filter's rings add
    up to the sum of its squared weights.

    >>> frequencies, power = radial_power(np.ones((3, 3)))
    >>> frequencies, power.round(9)
    (array([0., 1.]), array([9., 0.]))
    """
    weights = finite(filters, "filters", axes=2)
    rows, columns = (np.fft.fftfreq(size, 1 / size) for size in weights.shape[-2:])
    ring = np.rint(np.hypot(rows[:, None], columns))
    frequencies = np.arange(ring.max() + 1)
    power = np.abs(np.fft.fft2(weights, norm="ortho")) ** 2
    return frequencies, np.tensordot(power, ring[..., None] == frequencies, axes=2)
