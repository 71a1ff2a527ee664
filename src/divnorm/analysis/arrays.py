"""Checking what the analyses are given."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def finite(values: ArrayLike, name: str, *, axes: int) -> Floats:
    """As float64. The last `axes` axes must exist and not be empty."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim < axes or 0 in array.shape[-axes:]:
        raise ValueError(f"{name} needs at least {axes} non-empty axes, but has shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array
