"""A large linear layer that takes its own step of descent, for training in bfloat16 on a CPU.

Autocast would pass over all the weights to round them, and twice more to store their gradient and widen it. Here a few
rows of the gradient are made at a time, and used while they are in the cache. The arithmetic is that of PyTorch's SGD.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic
from torch import Tensor, nn
from torch.nn.functional import linear

from divnorm.nn.fused.cpu_launch import flat, launch, prange
from divnorm.nn.precision import is_autocast

ROWS_AT_A_TIME = 128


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
            output.register_hook(partial(self._keep, units.detach().bfloat16()))  # type: ignore[no-untyped-call]
        return output

    def _keep(self, units: Tensor, upstream: Tensor) -> None:
        self._factors = upstream.T.contiguous(), units

    def descend(self, velocity: Tensor, learning_rate: float, momentum: float, decay: float) -> None:
        upstream, units = self._factors
        del self._factors
        rates = np.array([learning_rate, momentum, decay], np.float32)
        blocks = (each.split(ROWS_AT_A_TIME) for each in (upstream, self.weight.detach(), velocity, self._rounded))
        for rows, *state in zip(*blocks, strict=True):
            gradient = flat(rows @ units)
            launch(_descend, _descend_in_parts, len(gradient), gradient, *map(flat, state), rates)


@intrinsic
def _multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Rounded once, at the places where PyTorch's kernel does so."""
    return numba.float32(a, b, c), lambda _context, builder, _signature, arguments: builder.fma(*arguments)


def _descend_between(start: int, end: int, gradient: Any, weight: Any, velocity: Any, rounded: Any, rates: Any) -> None:
    """`gradient` and `rounded` hold the bits of bfloat16, which are the upper half of a float32's."""
    learning_rate, momentum, decay = rates
    for i in range(np.uint64(start), np.uint64(end)):  # an index that may be negative would stop vectorization
        slope = np.int32(gradient[i] << 16).view(np.float32)
        speed = momentum * velocity[i] + _multiply_add(weight[i], decay, slope)
        moved = np.float32(_multiply_add(speed, -learning_rate, weight[i]))
        velocity[i], weight[i] = speed, moved
        bits = moved.view(np.int32)
        rounded[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to the nearest, and ties to even


def _descend_between_each(edges: Any, gradient: Any, weight: Any, velocity: Any, rounded: Any, rates: Any) -> None:
    for part in prange(len(edges) - 1):
        _descend(edges[part], edges[part + 1], gradient, weight, velocity, rounded, rates)


_descend = numba.njit(_descend_between, nogil=True)
_descend_in_parts = numba.njit(_descend_between_each, nogil=True, parallel=True)
