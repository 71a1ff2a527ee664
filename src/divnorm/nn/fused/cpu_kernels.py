"""The fused layer's kernels for a CPU, at a cost per activation that depends on neither λ nor the channels."""

import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numba

from divnorm.nn.fused.cpu_tiles import Array, new_tile, transfer
from divnorm.nn.fused.cpu_vectors import F32, LANES, ONE, OPTIONS, add_row, exp, inlined, log


def compiled(function: Any, *, parallel: bool = False) -> Any:
    """Cached on disk. Numba would miss a change to a helper in another file, so the name carries their checksum."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("cpu*.py")))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    return numba.njit(function, cache=True, parallel=parallel, **OPTIONS)


in_parallel = partial(compiled, parallel=True)


@inlined
def _pool(s: Array, decay: Array, run: Array, total: Array, moment: Array) -> None:
    """Add Σ s_{c+j} · decay_|j| over 0 < |j| ≤ R to total_c, and the same weighted by |j| to moment_c, if given.

    Cut the channels into blocks of R. One side of a pool is then the start of its own block and the end of the block
    before: two running sums. Nothing is subtracted, so a large value leaves no rounding error beyond its reach.
    """
    channels, reach = len(s), decay.shape[1] - 1
    for side in range(2 if reach else 0):
        origin, step = (channels - 1, -1) if side else (0, 1)
        for block in range(0, channels, reach):
            size, first = min(reach, channels - block), origin + step * block
            _clear(run)
            for i in range(1, size):
                add_row(run, 0, s, first + step * (i - 1), decay[1, i - 1])
                add_row(total, first + step * i, run, 0, decay[0, i])
                if moment is not None:
                    add_row(run, 1, run, 0, ONE)
                    add_row(moment, first + step * i, run, 1, decay[0, i])
            _clear(run)
            for back in range(1, reach + 1 if block else 0):
                i = reach - back
                add_row(run, 0, s, first - step * back, decay[0, back])
                if i < size:
                    add_row(total, first + step * i, run, 0, decay[0, i])
                if moment is not None:
                    add_row(run, 1, s, first - step * back, decay[0, back] * F32(back))
                    if i < size:
                        add_row(moment, first + step * i, run, 1, decay[0, i])
                        add_row(moment, first + step * i, run, 0, decay[0, i] * F32(i))


@inlined
def _clear(run: Array) -> None:
    for lane in range(LANES):
        run[0, lane] = run[1, lane] = 0


@inlined
def _powers(total: Array, values: Array, logs: Array, powers: Array) -> None:
    """In two loops, since a processor overlaps more turns of a short one."""
    gain, beta, k = values[1] / values[0], values[2], values[3]
    for i in range(total.size):
        logs[i] = log(k * (ONE + gain * total[i]))
    for i in range(total.size):
        powers[i] = exp(-beta * logs[i])


@compiled
def forward(start: int, stop: int, reading: Any, values: Array, decay: Array, a: Array, b: Array) -> None:
    """`values` are λ, α, β and k. The rows of `decay` are exp(∓j/λ), for j from 0 to R."""
    channels, inner, relu = reading
    s, total, logs, run = new_tile(channels), new_tile(channels), new_tile(channels).ravel(), new_tile(2)
    flat_s, flat_total = s.ravel(), total.ravel()
    for number in range(start, stop):
        transfer(s, a, number, inner, True)
        for i in range(s.size):
            x = F32(0) if relu and flat_s[i] < 0 else flat_s[i]
            flat_s[i] = flat_total[i] = x * x
        _pool(s, decay, run, total, None)
        _powers(flat_total, values, logs, flat_total)
        for i in range(s.size):
            flat_s[i] *= flat_total[i]
        transfer(s, b, number, inner, False)


@compiled
def backward(
    start: int, stop: int, reading: Any, values: Array, decay: Array, a: Array, d_b: Array, d_a: Array, sums: Array
) -> None:
    """Fills `d_a`, and for each tile the four `sums` that function.py describes."""
    channels, inner, relu = reading
    gain, beta = values[1] / values[0], values[2]
    x, g, s, run = new_tile(channels), new_tile(channels), new_tile(channels), new_tile(2)
    total, moment = new_tile(channels), new_tile(channels)
    flat_x, flat_g, flat_s, flat_total, flat_moment = x.ravel(), g.ravel(), s.ravel(), total.ravel(), moment.ravel()
    logs, powers = new_tile(channels).ravel(), new_tile(channels).ravel()
    for number in range(start, stop):
        transfer(x, a, number, inner, True)
        transfer(g, d_b, number, inner, True)
        for i in range(s.size):
            flat_x[i] = value = F32(0) if relu and flat_x[i] < 0 else flat_x[i]
            flat_s[i] = flat_total[i] = value * value
            flat_moment[i] = 0
        _pool(s, decay, run, total, moment)
        _powers(flat_total, values, logs, powers)
        for i in range(s.size):
            direct = flat_g[i] * powers[i]
            powers[i] = direct * flat_s[i]
            flat_s[i] = -beta * powers[i] / (ONE + gain * flat_total[i])
            flat_g[i] = direct
        _add_up(powers, logs, flat_s, flat_total, flat_moment, sums[number])
        for i in range(s.size):
            flat_s[i] *= gain
            flat_g[i] += flat_s[i]
        _pool(s, decay, run, g, None)
        for i in range(s.size):
            flat_g[i] *= F32(2) * flat_x[i]
        transfer(g, d_a, number, inner, False)


@numba.njit(**OPTIONS | {"fastmath": {"contract", "reassoc"}})
def _add_up(gb: Array, logs: Array, v: Array, total: Array, moment: Array, sums: Array) -> None:
    first = second = third = fourth = F32(0)
    for i in range(gb.size):
        first += gb[i]
        second += gb[i] * logs[i]
        third += v[i] * total[i]
        fourth += v[i] * moment[i]
    sums[0], sums[1], sums[2], sums[3] = first, second, third, fourth
