"""The fused layer's kernels for a GPU, in Triton.

A program takes ROWS positions by COLUMNS channels of an (outer, channels, inner) array. Its pool is a sum of products
with the pieces of the banded matrix that are within reach, which it makes on the spot from λ. The products run on
tensor cores, in three TensorFloat-32 parts that together have the precision of float32.
"""

# Triton compiles annotations too, and has none for a tensor.
# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: ANN001, ANN201, ANN202

import triton
import triton.language as tl

ROWS, COLUMNS = tl.constexpr(64), tl.constexpr(32)


@triton.jit
def _place(first_channel, positions, channels, inner):
    """The offsets of this program's positions at COLUMNS channels, and which of them exist."""
    position = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    channel = (first_channel + tl.arange(0, COLUMNS))[None, :]
    offsets = (position // inner * channels + channel) * inner + position % inner
    return offsets, (position < positions) & (channel < channels)


@triton.jit
def _read(pointers, exists, RELU: tl.constexpr):
    x = tl.load(pointers, exists, 0.0).to(tl.float32)
    if RELU:
        x = tl.where(x < 0, 0.0, x)
    return x


@triton.jit
def _pool(source, lam, positions, channels, inner, RELU: tl.constexpr, SQUARE: tl.constexpr, MOMENT: tl.constexpr):
    """Σ s_{c+j} · exp(−|j|/λ) over |j| ≤ R, and if asked for, the same weighted by |j|."""
    own = tl.program_id(1) * COLUMNS
    reach = tl.where(4 * lam < channels, tl.floor(tl.ceil(8 * lam) / 2), channels).to(tl.int32)
    total, moment = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    first, stop = tl.maximum(own - reach, 0) // COLUMNS * COLUMNS, tl.minimum(own + COLUMNS + reach, channels)
    while first < stop:
        offsets, exists = _place(first, positions, channels, inner)
        s = _read(source + offsets, exists, RELU)
        if SQUARE:
            s = s * s
        distance = tl.abs(first - own + tl.arange(0, COLUMNS)[:, None] - tl.arange(0, COLUMNS)[None, :])
        band = tl.where(distance <= reach, tl.exp(-distance.to(tl.float32) / lam), 0.0)
        total += tl.dot(s, band, input_precision="tf32x3")
        if MOMENT:
            moment += tl.dot(s, band * distance.to(tl.float32), input_precision="tf32x3")
        first += COLUMNS
    return total, moment


@triton.jit
def forward(a, b, values, positions, channels, inner, RELU: tl.constexpr):
    lam, alpha, beta, k = tl.load(values), tl.load(values + 1), tl.load(values + 2), tl.load(values + 3)
    total, _ = _pool(a, lam, positions, channels, inner, RELU, True, False)
    offsets, exists = _place(tl.program_id(1) * COLUMNS, positions, channels, inner)
    x = _read(a + offsets, exists, RELU)
    tl.store(b + offsets, x * x * tl.exp(-beta * tl.log(k * (1 + alpha / lam * total))), exists)


@triton.jit
def backward_local(a, d_b, direct, v, sums, values, positions, channels, inner, RELU: tl.constexpr):
    """What each activation's gradient needs of itself, and this program's share of the sums in function.py."""
    lam, alpha, beta, k = tl.load(values), tl.load(values + 1), tl.load(values + 2), tl.load(values + 3)
    total, moment = _pool(a, lam, positions, channels, inner, RELU, True, True)
    offsets, exists = _place(tl.program_id(1) * COLUMNS, positions, channels, inner)
    x = _read(a + offsets, exists, RELU)
    divisor = 1 + alpha / lam * total
    log = tl.log(k * divisor)
    through_square = tl.load(d_b + offsets, exists, 0.0).to(tl.float32) * tl.exp(-beta * log)
    gb = through_square * x * x
    through_divisor = -beta * gb / divisor
    tl.store(direct + offsets, through_square, exists)
    tl.store(v + offsets, through_divisor, exists)
    mine = sums + 4 * (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1))
    tl.store(mine, tl.sum(gb))
    tl.store(mine + 1, tl.sum(gb * log))
    tl.store(mine + 2, tl.sum(through_divisor * total))
    tl.store(mine + 3, tl.sum(through_divisor * moment))


@triton.jit
def backward_pooled(a, direct, v, d_a, values, positions, channels, inner, RELU: tl.constexpr):
    lam, alpha = tl.load(values), tl.load(values + 1)
    total, _ = _pool(v, lam, positions, channels, inner, False, False, False)
    offsets, exists = _place(tl.program_id(1) * COLUMNS, positions, channels, inner)
    x = _read(a + offsets, exists, RELU)
    tl.store(d_a + offsets, 2 * x * (tl.load(direct + offsets, exists, 0.0) + alpha / lam * total), exists)
