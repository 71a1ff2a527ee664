"""Random projection of wide layers, without ever holding the whole matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import real
from divnorm.analysis.manifolds.inputs import as_matrix, check_count

BLOCK = 2048


def random_projection(features: ArrayLike, *, dimensions: int = 5000, seed: int | Sequence[int]) -> np.ndarray:
    """Project onto random directions of unit length: y_i = g_i·x / ‖g_i‖, with g_i standard normal.

    Wide layers get this treatment in the program that Miller, Chung and Miller (ICLR 2022) used,
    schung039/neural_manifolds_replicaMFT. The directions depend only on ``seed``, N and ``dimensions``, so
    images may be projected in several calls. Each call draws them again, so prefer a few large calls.

    Args:
        features: (images, N); further axes are flattened. A memory map is read block by block.
        dimensions: the width of the result. If N is no larger, the features are not projected.
        seed: one or more whole numbers, such as (seed of the study, number of the layer).

    Returns:
        (images, min(N, dimensions)), in float32 unless the type of the input needs float64.

    >>> features = np.random.default_rng(0).standard_normal((6, 300), dtype=np.float32)
    >>> whole = random_projection(features, dimensions=40, seed=1)
    >>> whole.shape, np.allclose(whole[:2], random_projection(features[:2], dimensions=40, seed=1), atol=1e-5)
    ((6, 40), True)
    """
    check_count(dimensions, "dimensions")
    if seed is None:
        raise ValueError("seed must be given, or every call would use different directions")
    features = real(features, "features")
    if features.ndim < 2 or features.size == 0:
        raise ValueError(f"features must be non-empty and (images, ...), but have shape {features.shape}")
    features = features.reshape(len(features), -1)
    dtype = np.result_type(features.dtype, np.float32)
    if features.shape[1] <= dimensions:
        return as_matrix(features, "features").astype(dtype, copy=False)
    return _project(features, np.zeros((len(features), dimensions), dtype), np.random.default_rng(seed))


def _project(features: np.ndarray, projected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    squared_lengths = np.zeros(projected.shape[1])
    for start in range(0, features.shape[1], BLOCK):
        columns = features[:, start : start + BLOCK]
        directions = rng.standard_normal((columns.shape[1], projected.shape[1]), dtype=np.float32)
        squared_lengths += np.einsum("ij,ij->j", directions, directions)
        for first in range(0, len(features), BLOCK):
            rows = slice(first, first + BLOCK)
            projected[rows] += as_matrix(columns[rows], "features").astype(projected.dtype) @ directions
    # The lengths are known only now, and dividing the result is the same as dividing the directions.
    projected /= np.sqrt(squared_lengths)
    return projected
