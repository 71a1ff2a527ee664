"""A row of LANES floats as one value in Numba, which the processor keeps in its vector registers.

Rows take +, −, × and /, with each other and with numbers.
"""

import math
import operator
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
F32, I32 = np.float32, np.int32
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_LN2, _ROUNDER = math.log(2), 1.5 * 2**23 + 127

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
inlined: Any = numba.njit(forceinline=True, **OPTIONS)


class _RowType(types.Type):
    pass


_ROW = _RowType("Row")
register_model(_RowType)(partial(models.PrimitiveModel, be_type=_FLOATS))


def _rows(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each number repeated along a row."""

    def repeated(number: Any, kind: Any) -> Any:
        first = builder.insert_element(
            _FLOATS(None), context.cast(builder, number, kind, types.float32), _WORDS.element(0)
        )
        return builder.shuffle_vector(first, first, _WORDS(None))

    return [
        each if kind == _ROW else repeated(each, kind) for each, kind in zip(arguments, signature.args, strict=True)
    ]


def _define(function: Any, instruction: str) -> None:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Only multiply-adds may be fused: any other licence would lose NaN, or the rounding in `exp`.
        return getattr(builder, instruction)(*_rows(context, builder, signature, arguments), flags=["contract"])

    type_callable(function)(lambda _context: lambda left, right: _ROW if _ROW in (left, right) else None)
    for kinds in ((_RowType, _RowType), (_RowType, types.Number), (types.Number, _RowType)):
        lower_builtin(function, *kinds)(build)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [arguments[1]])


@intrinsic
def get(_typing: Any, tile: Any, i: Any) -> Any:
    """tile[i], of a contiguous float32 array with rows of LANES."""
    return _ROW(tile, numba.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def put(_typing: Any, tile: Any, i: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return numba.void(tile, numba.intp, _ROW), build


@intrinsic
def prefetch(_typing: Any, flat: Any, i: Any) -> Any:
    """Have the `i`th LANES values of an array brought to the cache meanwhile. Harmless past its end."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, word = context.make_array(flat)(context, builder, arguments[0]).data, _WORDS.element
        row = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(LANES))])
        for line in range(0, LANES, 512 // flat.dtype.bitwidth):
            address = builder.bitcast(builder.gep(row, [word(line)]), cgutils.voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, *map(word, (0, 2, 1))])

    return numba.void(flat, numba.intp), build


@intrinsic
def zeros(_typing: Any) -> Any:
    return _ROW(), lambda *_: _FLOATS(None)


def _limit(comparison: str) -> Any:
    def limit(_typing: Any, row: Any, bound: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values, bounds = _rows(context, builder, signature, arguments)
            return builder.select(builder.fcmp_ordered(comparison, values, bounds), bounds, values)

        return _ROW(_ROW, numba.float32), build

    return intrinsic(limit)


at_least, at_most = _limit("<"), _limit(">")  # NaN stays NaN


@intrinsic
def _split(_typing: Any, row: Any) -> Any:
    """e and m, such that x = 2^e · m and √½ ≤ m < √2."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _WORDS)
        exponent = builder.ashr(builder.sub(bits, _WORDS(0x3F3504F3)), _WORDS(23))  # less the bits of √½
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, _WORDS(23))), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(exponent, _FLOATS), m])

    return types.UniTuple(_ROW, 2)(_ROW), build


@intrinsic
def _lowest_bits_as_exponent(_typing: Any, row: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(arguments[0], _WORDS), _WORDS(23)), _FLOATS)

    return _ROW(_ROW), build


@inlined
def log(x: Any) -> Any:
    """With m near 1, log m = 2 atanh((m − 1) / (m + 1)). NaN unless x is finite."""
    exponent, m = _split(x)
    t = (m - 1) / (m + 1)
    u = t * t
    return t * (2 + u * (2 / 3 + u * (2 / 5 + u * (2 / 7)))) + (exponent * _LN2 + (x - x))


@inlined
def exp(x: Any) -> Any:
    """With x = n log 2 + t. Adding 1.5 · 2²³ rounds n into the lowest bits, whence it moves to the exponent."""
    x = at_most(at_least(x, -88), 89)
    rounded = x * (1 / _LN2) + _ROUNDER
    t = x - (rounded - _ROUNDER) * _LN2
    series = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    return series * _lowest_bits_as_exponent(rounded)
