"""Moving activations to and from a tile: all channels by LANES positions, in float32.

Activations come as a flattened (outer, channels, inner) array, of float32 or of the bits of bfloat16.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import overload

from divnorm.nn.fused.cpu_transpose import SIDE, transpose_square
from divnorm.nn.fused.cpu_vectors import F32, I32, LANES, inlined

Array = Any


@inlined
def new_tile(rows: int) -> Array:
    """Aligned to cache lines, so that no vector straddles two."""
    memory = np.zeros(rows * LANES + 16, F32)
    start = np.intp(-np.intp(memory.ctypes.data) % 64 // 4)
    return memory[start : start + rows * LANES].reshape(rows, LANES)


@inlined
def transfer(tile: Array, flat: Array, number: int, inner: int, to_tile: bool) -> None:
    """Copy the `number`th LANES positions of `flat` to `tile`, or back. The last tile is padded with zeros."""
    channels, first = len(tile), number * LANES
    count, lane = min(LANES, flat.size // channels - first), 0
    while lane < count:
        if inner == 1 and channels % SIDE == 0 and lane + SIDE <= count:
            for c in range(0, channels, SIDE):
                transpose_square(tile, c * LANES + lane, flat, (first + lane) * channels + c, channels, to_tile)
            lane += SIDE
        elif inner == 1:
            for c in range(channels):
                _copy(tile, c, lane, flat, (first + lane) * channels + c, to_tile)
            lane += 1
        else:
            outer, position = divmod(first + lane, inner)
            run = min(count - lane, inner - position)
            for c in range(channels):
                for i in range(run):
                    _copy(tile, c, lane + i, flat, (outer * channels + c) * inner + position + i, to_tile)
            lane += run
    if to_tile and count < LANES:
        tile[:, count:] = 0


@inlined
def _copy(tile: Array, c: int, lane: int, flat: Array, index: int, to_tile: bool) -> None:
    if to_tile:  # unsigned indices spare Numba its test for negative ones
        tile[np.uint64(c), np.uint64(lane)] = converted(flat[np.uint64(index)], tile)
    else:
        flat[np.uint64(index)] = converted(tile[np.uint64(c), np.uint64(lane)], flat)


def converted(value: Any, like: Array) -> Any:
    """As an element of `like`."""
    raise NotImplementedError("only in compiled code")


@overload(converted, strict=False)
def _conversion(value: Any, like: Any) -> Any:
    if value == like.dtype:
        return lambda value, like: value
    return _widened if like.dtype == numba.float32 else _narrowed


def _widened(value: Any, like: Any) -> Any:
    return I32(I32(value) << 16).view(F32)


def _narrowed(value: Any, like: Any) -> Any:
    bits = F32(value).view(I32)
    return np.int16((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16 if value == value else 0x7FC0)  # to even, or NaN
