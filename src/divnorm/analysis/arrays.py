"""Where arrays and tensors enter the analyses."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def is_tensor(values: object) -> bool:
    """Without importing torch, which takes seconds: whoever has a tensor has imported it."""
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def plain(values: Any, name: str) -> Any:
    """Tensors and masked arrays, also inside lists, as NumPy arrays. Anything else stays as it is."""
    if is_tensor(values):
        tensor = values.detach().cpu().to_dense()
        # float32 holds every value of bfloat16 and the other narrow types, which NumPy lacks.
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy(force=True)
    if isinstance(values, np.ma.MaskedArray):
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries, which have no value to measure: drop or fill them")
        return values.data
    if isinstance(values, list | tuple) and not set(map(type, values)) <= {int, float}:
        return [plain(item, name) for item in values]
    return values


def real(values: ArrayLike, name: str) -> np.ndarray:
    """An array of real numbers. One that already is is not copied."""
    array = np.asarray(plain(values, name))
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    try:  # such as a DataFrame with columns of several types
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from error


def finite(values: ArrayLike, name: str, *, axes: int) -> Floats:
    """As float64. The last `axes` axes must exist and not be empty."""
    array = real(values, name).astype(np.float64, copy=False)
    if array.ndim < axes or 0 in array.shape[-axes:]:
        raise ValueError(f"{name} needs at least {axes} non-empty axes, but has shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array
