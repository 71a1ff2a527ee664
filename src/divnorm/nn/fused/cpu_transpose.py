"""Moving a square of channels-last activations to or from a tile, in vector registers."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from divnorm.nn.fused.cpu_vectors import LANES

SIDE = 8
FLOATS, WORDS, HALVES = (ir.VectorType(kind, SIDE) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(16)))


@intrinsic
def transpose_square(_typing: Any, tile: Any, at: Any, flat: Any, start: Any, channels: Any, to_tile: Any) -> Any:
    """`at` and `start` are the square's corners in the flattened `tile` and in `flat`."""
    stored = FLOATS if flat.dtype == numba.float32 else HALVES

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def rows(array: int, stride: Any, kind: Any) -> list[Any]:
            data, corner = (
                context.make_array(signature.args[array])(context, builder, arguments[array]).data,
                arguments[array + 1],
            )
            offsets = [builder.add(corner, builder.mul(stride, stride.type(row))) for row in range(SIDE)]
            return [builder.bitcast(builder.gep(data, [offset]), kind.as_pointer()) for offset in offsets]

        in_tile, in_flat = rows(0, arguments[4].type(LANES), FLOATS), rows(2, arguments[4], stored)
        with builder.if_else(arguments[5]) as (loading, storing):
            with loading:
                values = [_widened(builder, builder.load(address, align=1)) for address in in_flat]
                for address, row in zip(in_tile, _transposed(builder, values), strict=True):
                    builder.store(row, address, align=4)
            with storing:
                values = [builder.load(address, align=4) for address in in_tile]
                for address, row in zip(in_flat, _transposed(builder, values), strict=True):
                    builder.store(row if stored is FLOATS else _narrowed(builder, row), address, align=1)

    return numba.void(tile, numba.intp, flat, numba.intp, numba.intp, numba.boolean), build


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Swap each bit of the row's number with that of the column's."""
    for bit in (1, 2, 4):
        low, high = (WORDS([(j & ~bit | own) + SIDE * bool(j & bit) for j in range(SIDE)]) for own in (0, bit))
        rows = [builder.shuffle_vector(rows[i & ~bit], rows[i | bit], high if i & bit else low) for i in range(SIDE)]
    return rows


def _widened(builder: Any, row: Any) -> Any:
    return row if row.type == FLOATS else builder.bitcast(builder.shl(builder.zext(row, WORDS), WORDS(16)), FLOATS)


def _narrowed(builder: Any, row: Any) -> Any:
    """To the bits of the nearest even bfloat16, or of NaN."""
    bits = builder.bitcast(row, WORDS)
    half = builder.add(WORDS(0x7FFF), builder.and_(builder.lshr(bits, WORDS(16)), WORDS(1)))
    rounded = builder.lshr(builder.add(bits, half), WORDS(16))
    return builder.trunc(builder.select(builder.fcmp_ordered("==", row, row), rounded, WORDS(0x7FC0)), HALVES)
