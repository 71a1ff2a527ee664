"""Checks on what callers pass in."""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import real
from divnorm.analysis.manifolds.errors import NotMeasurableError, TransposedWarning

_TRANSPOSE = "If they are (features, points), as the original program takes them, transpose each"


def as_matrix(values: ArrayLike, name: str) -> np.ndarray:
    """Return ``values`` as a real, finite, non-empty matrix, without copying an array."""
    matrix = real(values, name)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"{name} must be a non-empty 2-D array, but has shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, but NaN or infinity was found")
    return matrix


def as_manifolds(manifolds: Iterable[ArrayLike]) -> list[np.ndarray]:
    """Return two or more (points, features) matrices that agree on the number of features."""
    matrices = [as_matrix(points, f"manifold {index}") for index, points in enumerate(manifolds)]
    if len(matrices) < 2:
        raise ValueError(f"at least 2 manifolds are needed, but got {len(matrices)}")
    widths = sorted({points.shape[1] for points in matrices})
    if len(widths) > 1:
        raise ValueError(
            f"manifolds must be (points, features) with equally many features, but got {widths}. {_TRANSPOSE}"
        )
    return matrices


def warn_if_transposed(matrices: list[np.ndarray]) -> None:
    """Either way round there is a result, and only the shape hints at which was meant."""
    if len({points.shape for points in matrices}) == 1 and (shape := matrices[0].shape)[0] > shape[1]:
        message = f"the manifolds are taken as {shape[0]} points in only {shape[1]} features. {_TRANSPOSE}"
        warnings.warn(message, TransposedWarning, stacklevel=3)


def check_count(value: int, name: str, *, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, but got {value!r}")


def check_margin(kappa: float) -> None:
    """Refuse a margin that is negative or not finite."""
    if not 0 <= kappa < np.inf:
        raise ValueError(f"kappa must be finite and at least 0, but got {kappa!r}")


def rounding_level(matrices: list[np.ndarray]) -> float:
    """Return the size below which a difference between two entries may be mere rounding.

    Every measure here is blind to scale, so without this floor the rounding noise on a constant layer
    would be analysed as though it were a representation.
    """
    single = any(points.dtype.kind == "f" and points.dtype.itemsize < 8 for points in matrices)
    largest = max(max(float(points.max()), -float(points.min())) for points in matrices)
    if largest and not 1e-100 < largest < 1e100:
        raise ValueError(f"values as extreme as {largest:.3g} cannot be squared safely: rescale the data")
    return largest * (4e-6 if single else 1e-12)


def check_alive(matrices: list[np.ndarray], rounding: float) -> None:
    """Refuse data whose points are all the same, up to ``rounding``."""
    first = matrices[0][0].astype(np.float64)
    if all(np.abs(points - first).max() <= rounding for points in matrices):
        raise NotMeasurableError("all points are the same, as in a dead layer: there is nothing to measure")
