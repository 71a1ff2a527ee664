"""Orientation selectivity of filters."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from divnorm.analysis.arrays import Floats, finite

BINS = 12


def circular_variance(filters: ArrayLike) -> Floats:
    """1 − |Σ r·exp(2iθ)| / Σ r for (..., H, W) filters: 0 for a grating, 1 for a single pixel.

    The non-zero wave vectors of the unpadded DFT fall into 12 bins of 15°. θ is a bin's centre, and r its
    largest amplitude, or 0 if it is empty. A uniform filter has no orientation and gives NaN.

    >>> float(circular_variance([[1, 1, 1], [0, 0, 0], [-1, -1, -1]]).round(9))
    0.0
    """
    weights = finite(filters, "filters", axes=2)
    amplitude = np.abs(np.fft.fft2(weights))
    bins = orientation_bins(*weights.shape[-2:])
    response = np.stack([amplitude[..., bins == each].max(axis=-1, initial=0) for each in range(BINS)], axis=-1)
    centres = (np.arange(BINS) + 0.5) * np.pi / BINS
    total = response.sum(axis=-1)
    # Rounding leaves traces of a uniform filter at every frequency.
    total = np.where(total > 1e-12 * amplitude[..., 0, 0], total, np.nan)
    variance: Floats = np.clip(1 - np.abs(response @ np.exp(2j * centres)) / total, 0, 1)
    return variance


def orientation_bins(height: int, width: int) -> NDArray[np.int64]:
    """The bin of each wave vector of a DFT, and −1 for the zero vector."""
    degrees = np.degrees(np.arctan2(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)))
    # Rounded, so that exact multiples of 45° go in the bin that starts there.
    bins: NDArray[np.int64] = (degrees.round(9) % 180 // (180 / BINS)).astype(np.int64)
    bins[0, 0] = -1
    return bins
