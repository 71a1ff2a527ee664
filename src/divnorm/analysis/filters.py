"""What filters are like: their Fourier power, their orientation selectivity, and how alike they are."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from divnorm.analysis.arrays import Floats, finite

ORIENTATIONS = 12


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
    response = np.stack([amplitude[..., bins == each].max(axis=-1, initial=0) for each in range(ORIENTATIONS)], axis=-1)
    centres = (np.arange(ORIENTATIONS) + 0.5) * np.pi / ORIENTATIONS
    total = response.sum(axis=-1)
    # Rounding leaves traces of a uniform filter at every frequency.
    total = np.where(total > 1e-12 * amplitude[..., 0, 0], total, np.nan)
    variance: Floats = np.clip(1 - np.abs(response @ np.exp(2j * centres)) / total, 0, 1)
    return variance


def orientation_bins(height: int, width: int) -> NDArray[np.int64]:
    """The bin of each wave vector of a DFT, and −1 for the zero vector."""
    degrees = np.degrees(np.arctan2(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)))
    # Rounded, so that exact multiples of 45° go in the bin that starts there.
    bins: NDArray[np.int64] = (degrees.round(9) % 180 // (180 / ORIENTATIONS)).astype(np.int64)
    bins[0, 0] = -1
    return bins


class Correlations(NamedTuple):
    distance: NDArray[np.int64]
    mean: Floats
    sem: Floats  # over the pairs; NaN where there are fewer than two
    pairs: NDArray[np.int64]


def filter_correlation(filters: ArrayLike, *, kind: Literal["pearson", "cosine"] = "pearson") -> Correlations:
    """The mean correlation of the flattened (C, ...) filters at each distance from 1 to C − 1.

    A filter that has no direction (uniform for Pearson, zero for the cosine) is left out of its pairs.

    >>> filter_correlation([[1, 0], [0, 1], [2, 0]]).mean.round(9)
    array([-1.,  1.])
    """
    weights = finite(filters, "filters", axes=2)
    usable, matrix = correlation_matrix(weights, kind)
    first, second = np.triu_indices(len(usable), 1)
    values, slot = matrix[first, second], usable[second] - usable[first] - 1
    distances = len(weights) - 1
    pairs = np.bincount(slot, minlength=distances)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.bincount(slot, values, distances) / pairs
        sem = np.sqrt(np.bincount(slot, (values - mean[slot]) ** 2, distances) / (pairs - 1) / pairs)
    return Correlations(np.arange(1, distances + 1), mean, sem, pairs)


def correlation_matrix(filters: ArrayLike, kind: str) -> tuple[NDArray[np.intp], Floats]:
    """The numbers of the filters that have a direction, and their correlations."""
    if kind not in ("pearson", "cosine"):
        raise ValueError(f"kind must be 'pearson' or 'cosine', not {kind!r}")
    weights = finite(filters, "filters", axes=2)
    weights = weights.reshape(len(weights), -1)
    vectors = weights - weights.mean(axis=1, keepdims=True) if kind == "pearson" else weights
    length = np.linalg.norm(vectors, axis=1)
    usable = np.flatnonzero(length > 1e-12 * np.linalg.norm(weights, axis=1))
    unit = vectors[usable] / length[usable, None]
    return usable, unit @ unit.T
