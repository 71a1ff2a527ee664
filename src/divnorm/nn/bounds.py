"""A lower bound that a parameter can come back from."""

from typing import Any

import torch
from torch import Tensor


class _LowerBound(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, bound: float | Tensor) -> Tensor:
        return value.clamp(min=bound)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, float | Tensor], output: Tensor) -> None:
        value, ctx.bound = inputs
        ctx.save_for_backward(value)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (value,) = ctx.saved_tensors
        return gradient * ((value >= ctx.bound) | (gradient < 0)), None


def lower_bound(value: Tensor, bound: float | Tensor) -> Tensor:
    """max(value, bound). Below the bound, the gradient passes only if descending it raises the value."""
    bounded: Tensor = _LowerBound.apply(value, bound)
    return bounded
