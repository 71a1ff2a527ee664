"""The fused layer's kernels for a CPU, at a cost per activation that depends on neither λ nor the channels.

Their loops are short, since a processor overlaps more turns of a short one. Memory is fetched during the slow ones.
"""

from typing import Any

import numba
import numpy as np

from divnorm.nn.fused.cpu_launch import compiled
from divnorm.nn.fused.cpu_tiles import Array, new_tile, transfer
from divnorm.nn.fused.cpu_vectors import LANES, OPTIONS, at_least, exp, get, inlined, log, prefetch, put, zeros


@inlined
def _pool(s: Array, decay: Array, total: Array, against: Array) -> Any:
    """Add Σ s_{c+j} · decay_|j| over 0 < |j| ≤ R to total_c. Return Σ against_c · (the same weighted by |j|), if given.

    Cut the channels into blocks of R + 1. One side of a pool is then the start of its own block and the end of the
    block before: two running sums. Nothing is subtracted, so a large value leaves no rounding error beyond its reach.
    """
    channels, reach, moment = len(s), decay.shape[1] - 1, zeros()
    for side in range(2):
        origin, step = (channels - 1, -1) if side else (0, 1)
        for block in range(0, channels, reach + 1):
            size, first = min(reach + 1, channels - block), origin + step * block
            run = weighted = zeros()
            for i in range(1, size):
                c, falling = first + step * i, decay[0, np.uint64(i)]  # unsigned: no test for a negative index
                run += get(s, c - step) * decay[1, np.uint64(i - 1)]
                put(total, c, get(total, c) + run * falling)
                if against is not None:
                    weighted += run
                    moment += get(against, c) * (weighted * falling)
            run = weighted = zeros()
            for back in range(1, reach + 1 if block else 0):
                i = reach - back
                c, falling = first + step * i, decay[0, np.uint64(i)]
                run += get(s, first - step * back) * decay[0, np.uint64(back)]
                if i < size:
                    put(total, c, get(total, c) + run * falling)
                if against is not None:
                    weighted += get(s, first - step * back) * decay[2, np.uint64(back)]
                    if i < size:
                        moment += get(against, c) * (weighted * falling + run * decay[2, np.uint64(i)])
    return moment


@inlined
def _pool_squares(x: Array, floor: Any, decay: Array, s: Array, total: Array) -> None:
    for c in range(len(x)):
        value = at_least(get(x, c), floor)
        put(s, c, value * value)
        put(total, c, value * value)
    _pool(s, decay, total, None)


@compiled
def forward(
    start: int, stop: int, channels: int, inner: int, relu: bool, values: Array, decay: Array, a: Array, b: Array
) -> None:
    """`values` are λ, α, β and k. The rows of `decay` are exp(−j/λ), exp(j/λ) and j exp(−j/λ), for j from 0 to R."""
    floor, gain, beta, k = 0 if relu else -np.inf, values[1] / values[0], values[2], values[3]
    s, total = new_tile(channels), new_tile(channels)
    for number in range(start, stop):
        transfer(s, a, number, inner, True)
        _pool_squares(s, floor, decay, s, total)
        for c in range(channels):
            prefetch(b, number * channels + c)
            put(total, c, log(k * (1 + gain * get(total, c))))
        for c in range(channels):
            prefetch(a, (number + 1) * channels + c)
            put(s, c, get(s, c) * exp(-beta * get(total, c)))
        transfer(s, b, number, inner, False)


@compiled
def backward(
    start: int,
    stop: int,
    channels: int,
    inner: int,
    relu: bool,
    values: Array,
    decay: Array,
    a: Array,
    d_b: Array,
    d_a: Array,
    sums: Array,
) -> None:
    """Fills `d_a`, and for each tile the four `sums` that function.py describes."""
    floor, gain, beta, k = 0 if relu else -np.inf, values[1] / values[0], values[2], values[3]
    x, g, s, by_lane = new_tile(channels), new_tile(channels), new_tile(channels), new_tile(4)
    total, logs = new_tile(channels), new_tile(channels)
    v, pooled = logs, total  # they take these tiles over, row by row
    for number in range(start, stop):
        transfer(x, a, number, inner, True)
        transfer(g, d_b, number, inner, True)
        _pool_squares(x, floor, decay, s, total)
        for c in range(channels):
            prefetch(d_a, number * channels + c)
            put(logs, c, log(k * (1 + gain * get(total, c))))
        for c in range(channels):
            prefetch(a, (number + 1) * channels + c)
            put(g, c, get(g, c) * exp(-beta * get(logs, c)))
        sum_gb = sum_gb_log = sum_v_pool = zeros()
        for c in range(channels):
            prefetch(d_b, (number + 1) * channels + c)
            gb = get(g, c) * get(s, c)
            through_divisor = -beta * gb / (1 + gain * get(total, c))
            sum_gb += gb
            sum_gb_log += gb * get(logs, c)
            sum_v_pool += through_divisor * get(total, c)
            put(v, c, through_divisor)
            put(pooled, c, through_divisor)
        put(by_lane, 0, sum_gb)
        put(by_lane, 1, sum_gb_log)
        put(by_lane, 2, sum_v_pool)
        put(by_lane, 3, _pool(v, decay, pooled, s))
        for c in range(channels):
            put(g, c, 2 * at_least(get(x, c), floor) * (get(g, c) + gain * get(pooled, c)))
        transfer(g, d_a, number, inner, False)
        _add_up(by_lane, sums, number)


@numba.njit(fastmath={"reassoc"}, **OPTIONS)
def _add_up(by_lane: Array, sums: Array, number: int) -> None:
    for i in range(len(by_lane)):
        total = np.float32(0)
        for lane in range(LANES):
            total += by_lane[i, lane]
        sums[number, i] = total
