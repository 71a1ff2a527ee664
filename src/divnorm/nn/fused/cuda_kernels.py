"""The fused layer's kernels for a GPU, in Triton.

A program takes ROWS positions by COLUMNS channels of an (outer, channels, inner) array. Its pool is a sum of products
with the square pieces of the banded matrix that are within reach. The pieces along a diagonal are all alike, so
`fill_band` makes one for each diagonal. The products run on tensor cores. For float32 input they are EXACT: three
TensorFloat-32 parts together have the precision of float32. For bfloat16 input one part is enough, since it keeps three
bits more than the input has.
"""

# Triton compiles annotations too, and has none for a tensor.
# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: ANN001, ANN201, ANN202

import triton
import triton.language as tl

from divnorm.nn.architecture import LOWER_BOUNDS

ROWS, COLUMNS = tl.constexpr(64), tl.constexpr(32)  # the quickest of those timed on an H100
_LAM, _ALPHA, _BETA, _K = map(tl.constexpr, LOWER_BOUNDS.values())
_SUMMED_AT_ONCE = tl.constexpr(1024)


def options(inner: int) -> dict[str, int]:
    """With those for channels-last maps, which are quicker, other layouts take nearly all of the 255 registers."""
    return {"num_warps": 4, "num_stages": 3} if inner == 1 else {"num_warps": 8, "num_stages": 1}


@triton.jit
def _at_least(x, bound):
    return tl.where(x < bound, bound, x)  # NaN stays NaN


@triton.jit
def _bounded(values):
    lam, alpha = _at_least(tl.load(values), _LAM), _at_least(tl.load(values + 1), _ALPHA)
    return lam, alpha, _at_least(tl.load(values + 2), _BETA), _at_least(tl.load(values + 3), _K)


@triton.jit
def _reach(lam, channels):
    return tl.where(4 * lam < channels, tl.floor(tl.ceil(8 * lam) / 2), channels).to(tl.int32)


@triton.jit
def _piece(band, number):
    """Its weights. The same times the distance come next."""
    index = tl.arange(0, COLUMNS)
    return band + number * (2 * COLUMNS * COLUMNS) + (index[:, None] + COLUMNS * index[None, :])


@triton.jit
def _factor(x, EXACT: tl.constexpr):
    """Rounded to TensorFloat-32, unless EXACT. Tensor cores would cut the last bits off, and so shrink every pool."""
    if not EXACT:
        rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        x = tl.where(x == x, rounded, x)  # the carry would turn a GPU's NaN into zero
    return x


@triton.jit
def fill_band(band, values, channels, EXACT: tl.constexpr):
    lam, _, _, _ = _bounded(values)
    shift, index = (tl.program_id(0) - tl.num_programs(0) // 2) * COLUMNS, tl.arange(0, COLUMNS)
    distance = tl.abs(shift + index[:, None] - index[None, :])
    weights = tl.where(distance <= _reach(lam, channels), tl.exp(-distance.to(tl.float32) / lam), 0.0)
    tl.store(_piece(band, tl.program_id(0)), _factor(weights, EXACT))
    tl.store(_piece(band, tl.program_id(0)) + COLUMNS * COLUMNS, _factor(weights * distance.to(tl.float32), EXACT))


@triton.jit
def _place(column, positions, channels, inner):
    """The offsets of this program's positions at the `column`th COLUMNS channels, and which of them exist."""
    position = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    channel = column * COLUMNS + tl.arange(0, COLUMNS)
    starts = position // inner * channels * inner + position % inner
    offsets = starts[:, None] + (channel.to(tl.int64) * inner)[None, :]
    return offsets, (position < positions)[:, None] & (channel < channels)[None, :]


@triton.jit
def _read(pointers, exists, RELU: tl.constexpr):
    x = tl.load(pointers, exists, 0.0).to(tl.float32)
    if RELU:
        x = _at_least(x, 0.0)
    return x


@triton.jit
def _pool(source, band, lam, positions, channels, inner, RELU: tl.constexpr, SQUARE: tl.constexpr, EXACT: tl.constexpr):
    """Σ s_{c+j} · band_j over |j| ≤ R. Values that are not to be squared must be `_factor`s already."""
    own, columns, span = tl.program_id(1), tl.num_programs(1), tl.cdiv(_reach(lam, channels), COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for column in range(tl.maximum(own - span, 0), tl.minimum(own + span + 1, columns)):  # Triton loads ahead
        offsets, exists = _place(column, positions, channels, inner)
        s = _read(source + offsets, exists, RELU)
        if SQUARE:
            s = _factor(s * s, EXACT)
        piece = tl.load(_piece(band, column - own + columns - 1))
        total = tl.dot(s, piece, total, input_precision="tf32x3" if EXACT else "tf32")
    return total


@triton.jit
def _own_sums(sums):
    return sums + 4 * (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1))


@triton.jit
def forward(a, b, band, values, positions, channels, inner, RELU: tl.constexpr, EXACT: tl.constexpr):
    lam, alpha, beta, k = _bounded(values)
    total = _pool(a, band, lam, positions, channels, inner, RELU, True, EXACT)
    offsets, exists = _place(tl.program_id(1), positions, channels, inner)
    x = _read(a + offsets, exists, RELU)
    tl.store(b + offsets, x * x * tl.exp(-beta * tl.log(k * (1 + alpha / lam * total))), exists)


@triton.jit
def backward_local(
    a, d_b, direct, v, sums, band, values, positions, channels, inner, RELU: tl.constexpr, EXACT: tl.constexpr
):
    """What each activation's gradient needs of itself, and this program's share of three sums in function.py."""
    lam, alpha, beta, k = _bounded(values)
    total = _pool(a, band, lam, positions, channels, inner, RELU, True, EXACT)
    offsets, exists = _place(tl.program_id(1), positions, channels, inner)
    x = _read(a + offsets, exists, RELU)
    divisor = 1 + alpha / lam * total
    log = tl.log(k * divisor)
    through_square = _read(d_b + offsets, exists, False) * tl.exp(-beta * log)
    gb = through_square * x * x
    through_divisor = -beta * gb / divisor
    tl.store(direct + offsets, through_square, exists)
    tl.store(v + offsets, _factor(through_divisor, EXACT), exists)
    tl.store(_own_sums(sums), tl.sum(gb))
    tl.store(_own_sums(sums) + 1, tl.sum(gb * log))
    tl.store(_own_sums(sums) + 2, tl.sum(through_divisor * total))


@triton.jit
def backward_pooled(
    a, d_a, direct, v, sums, band, values, positions, channels, inner, RELU: tl.constexpr, EXACT: tl.constexpr
):
    """The gradient of `a`, and the fourth sum. The band is symmetric, so Σ v M is Σ s · (the weighted pool of v)."""
    lam, alpha, _, _ = _bounded(values)
    offsets, exists = _place(tl.program_id(1), positions, channels, inner)
    total = _pool(v, band, lam, positions, channels, inner, False, False, EXACT)
    x = _read(a + offsets, exists, RELU)
    tl.store(d_a + offsets, 2 * x * (_read(direct + offsets, exists, False) + alpha / lam * total), exists)
    moment = _pool(v, band + COLUMNS * COLUMNS, lam, positions, channels, inner, False, False, EXACT)
    tl.store(_own_sums(sums) + 3, tl.sum(x * x * moment))


@triton.jit
def _add_up(sums, programs):
    total, first = tl.zeros((_SUMMED_AT_ONCE,), tl.float32), 0
    while first < programs:
        program = first + tl.arange(0, _SUMMED_AT_ONCE)
        total += tl.load(sums + 4 * program, program < programs, 0.0)
        first += _SUMMED_AT_ONCE
    return tl.sum(total)


@triton.jit
def _store_gradient(d_value, value, bound, gradient):
    tl.store(d_value, tl.where((tl.load(value) < bound) & (gradient > 0), 0.0, gradient))


@triton.jit(do_not_specialize=["programs"])
def backward_values(sums, programs, values, d_values):
    lam, alpha, beta, k = _bounded(values)
    gb, gb_log = _add_up(sums, programs), _add_up(sums + 1, programs)
    v_pool, v_moment = _add_up(sums + 2, programs), _add_up(sums + 3, programs)
    _store_gradient(d_values, values, _LAM, alpha / (lam * lam) * (v_moment / lam - v_pool))
    _store_gradient(d_values + 1, values + 1, _ALPHA, v_pool / lam)
    _store_gradient(d_values + 2, values + 2, _BETA, -gb_log)
    _store_gradient(d_values + 3, values + 3, _K, -beta / k * gb)
