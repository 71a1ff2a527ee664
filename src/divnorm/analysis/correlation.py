"""How alike filters are, by their distance along the channels."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from divnorm.analysis.arrays import Floats, finite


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
