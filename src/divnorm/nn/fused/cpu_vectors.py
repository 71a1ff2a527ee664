"""Arithmetic that Numba would not turn into vector instructions by itself."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

LANES = 48  # the length of a tile's rows. Not a power of two, which would crowd a column into few cache sets.
F32, I32 = np.float32, np.int32
ONE, LN2 = F32(1), F32(math.log(2))
_ROUNDER = F32(1.5 * 2**23 + 127)

# Only multiply-adds may be fused: any other licence would lose NaN, or the rounding in `exp`.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
inlined: Any = numba.njit(forceinline=True, **OPTIONS)


@inlined
def log(x: Any) -> Any:
    """With x = 2^e · m and m near 1, log m = 2 atanh((m − 1) / (m + 1)). NaN unless x is finite."""
    bits = F32(x).view(I32)
    exponent = I32(I32(bits - 0x3F3504F3) >> 23)  # less the bits of √½
    m = I32(bits - (exponent << 23)).view(F32)
    t = (m - ONE) / (m + ONE)
    u = t * t
    series = F32(2) + u * F32(2 / 3) + (u * u) * (F32(2 / 5) + u * F32(2 / 7))
    return t * series + (F32(exponent) * LN2 + (x - x))


@inlined
def exp(x: Any) -> Any:
    """With x = n log 2 + t. Adding 1.5 · 2²³ rounds n into the lowest bits, whence it moves to the exponent."""
    x = F32(-88) if x < F32(-88) else x
    x = F32(89) if x > F32(89) else x
    rounded = F32(x * (ONE / LN2) + _ROUNDER)
    t = x - (rounded - _ROUNDER) * LN2
    u = t * t
    tail = F32(1 / 24) + t * F32(1 / 120) + u * F32(1 / 720)
    series = ONE + t + u * (F32(1 / 2) + t * F32(1 / 6)) + (u * u) * tail
    return series * I32(rounded.view(I32) << 23).view(F32)


@intrinsic
def add_row(_typing: Any, target: Any, i: Any, source: Any, j: Any, weight: Any) -> Any:
    """target[i] += weight · source[j], for contiguous float32 arrays with rows of LANES."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = ir.VectorType(ir.FloatType(), LANES)

        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, arguments[at]).data
            start = builder.mul(arguments[at + 1], arguments[at + 1].type(LANES))
            return builder.bitcast(builder.gep(data, [start]), row.as_pointer())

        first = builder.insert_element(row(None), arguments[4], ir.IntType(32)(0))
        weights = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        product = builder.fmul(weights, builder.load(address(2), align=4), flags=["contract"])
        builder.store(builder.fadd(builder.load(address(0), align=4), product, flags=["contract"]), address(0), align=4)

    return numba.void(target, numba.intp, source, numba.intp, numba.float32), build
