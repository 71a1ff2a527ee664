"""Lower bounds that a parameter can come back from."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from divnorm.nn.architecture import LOWER_BOUNDS


def bounded(*values: Tensor) -> dict[str, Tensor]:
    """λ, α, β and k, each at least its bound. Below it, the gradient passes only if descending it raises the value."""
    return {name: at_least(value, bound) for (name, bound), value in zip(LOWER_BOUNDS.items(), values, strict=True)}


def bounded_for(a: Tensor, values: Iterable[Tensor]) -> dict[str, Tensor]:
    """The same in the type of `a`, each with one dimension: `vmap` fails on two scalars if its batch is empty."""
    return bounded(*(value.to(a.dtype).reshape(1) for value in values))


def at_least(value: Tensor, bound: float) -> Tensor:
    function = _LowerBound if torch.compiler.is_compiling() else _LowerBoundWithTangent  # compilers refuse a `jvp`
    try:
        result: Tensor = function.apply(value, bound)
    except RuntimeError:  # torch.func.functionalize refuses every Function
        return _LowerBound.forward(value, bound)
    return result


class _LowerBound(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, bound: float) -> Tensor:
        return value.masked_fill(value < bound, bound)  # not clamp: ONNX does not say what its Clip makes of NaN

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
        value, ctx.bound = inputs
        ctx.save_for_backward(value)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (value,) = ctx.saved_tensors
        return gradient.masked_fill((value < ctx.bound) & (gradient > 0), 0), None


class _LowerBoundWithTangent(_LowerBound):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
        _LowerBound.setup_context(ctx, inputs, output)
        ctx.save_for_forward(inputs[0])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        (value,) = ctx.saved_tensors
        return tangents[0].masked_fill(value < ctx.bound, 0)
