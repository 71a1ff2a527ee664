"""A large linear layer that takes its own step of descent, for training in bfloat16 on a CPU.

Autocast would pass over all the weights to round them, and twice more to store their gradient and widen it. Here each
piece of the gradient is used as soon as it is made, and is summed over only those images that the ReLU and dropout let
through. The arithmetic is that of PyTorch's SGD.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from divnorm.nn.fused.cpu_launch import flat, launch, prange
from divnorm.nn.fused.cpu_tiles import converted
from divnorm.nn.fused.cpu_vectors import LANES, OPTIONS, inlined, prefetch, put, zeros
from divnorm.nn.precision import is_autocast

STRIP = 4 * LANES  # columns whose sums fit in the registers
TILE_ROWS, TILE_COLUMNS = 8, 24 * STRIP  # of the gradient, which is made one tile at a time


class QuickLinear(nn.Linear):
    """Under autocast its weight gets no `grad`. Call `descend` after each backward pass."""

    _rounded: Tensor
    _rounded_version = -1
    _factors: tuple[Tensor, Tensor]  # of the weight's gradient

    def forward(self, units: Tensor) -> Tensor:
        if not is_autocast(units):
            return super().forward(units)
        if self._rounded_version != self.weight._version:  # as after loading a checkpoint
            self._rounded, self._rounded_version = self.weight.detach().bfloat16(), self.weight._version
        output = linear(units, self._rounded, self.bias)
        if output.requires_grad:
            output.register_hook(partial(self._keep, units.detach().bfloat16()))
        return output

    def _keep(self, units: Tensor, upstream: Tensor) -> None:
        self._factors = upstream, units

    def descend(self, velocity: Tensor, learning_rate: float, momentum: float, decay: float) -> None:
        upstream, units = self._factors
        del self._factors
        rates = np.array([learning_rate, momentum, decay], np.float32)
        strips = pad(units, (0, -self.in_features % STRIP)).view(len(units), -1, STRIP).transpose(0, 1)
        factors = flat(upstream.T.contiguous().float()), flat(strips.contiguous())
        state = map(flat, (self.weight, velocity, self._rounded))
        launch(_descend, _descend_in_parts, self.out_features, (*factors, *state, rates, len(units), self.in_features))


@intrinsic
def _multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Rounded once, at the places where PyTorch's kernel does so."""
    return numba.float32(a, b, c), lambda _context, builder, _signature, arguments: builder.fma(*arguments)


@intrinsic
def _widened(_typing: Any, values: Any, i: Any, like: Any) -> Any:
    """The `i`th LANES values of an array of bfloat16, as a row `like` the given one."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves, words = (ir.VectorType(ir.IntType(bits), LANES) for bits in (16, 32))
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        loaded = builder.load(builder.gep(builder.bitcast(data, halves.as_pointer()), [arguments[1]]), align=2)
        return builder.bitcast(builder.shl(builder.zext(loaded, words), words(16)), arguments[2].type)

    return like(values, numba.intp, like), build


@inlined
def _step(gradient: Any, weight: Any, velocity: Any, rounded: Any, rates: Any) -> None:
    learning_rate, momentum, decay = rates[0], rates[1], rates[2]
    for i in range(len(weight)):
        slope = converted(converted(gradient[i], rounded), weight)  # autocast's gradient is in bfloat16
        speed = momentum * velocity[i] + _multiply_add(weight[i], decay, slope)
        moved = _multiply_add(speed, -learning_rate, weight[i])
        velocity[i], weight[i], rounded[i] = speed, moved, converted(moved, rounded)


@inlined
def _nonzero(upstream: Any, images: int) -> tuple[Any, Any]:
    """For each row, the images in which it has a gradient, and their number."""
    found, counts = np.empty((len(upstream) // images, images), np.int32), np.zeros(len(upstream) // images, np.int32)
    for row in range(len(counts)):
        count = 0
        for place in range(images):
            image = place ^ 1 if place ^ 1 < images else place  # the order in which the processor sums bfloat16
            found[row, count] = image
            count += upstream[row * images + image] != 0
        counts[row] = count
    return found, counts


@numba.njit(**OPTIONS)
def _descend(start: int, end: int, arguments: Any) -> None:
    """The rows of the weight from `start` to `end`."""
    upstream, strips, weight, velocity, rounded, rates, images, columns = arguments
    found, counts = _nonzero(upstream[start * images : end * images], images)
    tile = np.empty((TILE_ROWS, TILE_COLUMNS), np.float32)
    for left in range(0, columns, TILE_COLUMNS):
        right = min(left + TILE_COLUMNS, columns)
        for top in range(start, end, TILE_ROWS):
            rows = range(top, min(top + TILE_ROWS, end))
            for column in range(left, right, STRIP):
                for row in rows:
                    for i in range(4):  # so that the memory works while the sums are made
                        prefetch(weight, (row * columns + column) // LANES + i)
                        prefetch(velocity, (row * columns + column) // LANES + i)
                        prefetch(rounded, (row * columns + column) // LANES + i)
                    a, b, c, d = zeros(), zeros(), zeros(), zeros()
                    for place in range(counts[row - start]):
                        image = found[row - start, place]
                        factor, at = upstream[np.uint64(row * images + image)], 4 * (column // STRIP * images + image)
                        a, b = a + factor * _widened(strips, at, a), b + factor * _widened(strips, at + 1, b)
                        c, d = c + factor * _widened(strips, at + 2, c), d + factor * _widened(strips, at + 3, d)
                    at = ((row - top) * TILE_COLUMNS + column - left) // LANES
                    put(tile, at, a)
                    put(tile, at + 1, b)
                    put(tile, at + 2, c)
                    put(tile, at + 3, d)
            for row in rows:
                first, last = row * columns + left, row * columns + right
                _step(tile[row - top], weight[first:last], velocity[first:last], rounded[first:last], rates)


@numba.njit(parallel=True, **OPTIONS)
def _descend_in_parts(edges: Any, arguments: Any) -> None:
    upstream, strips, weight, velocity, rounded, rates, images, columns = arguments
    for part in prange(len(edges) - 1):
        _descend(edges[part], edges[part + 1], (upstream, strips, weight, velocity, rounded, rates, images, columns))
