"""What the CPU's and the GPU's kernels share: the layout they need, and their place in autograd.

With s = a², P the pool of s, M the same weighted by |j|, D = 1 + (α/λ) P and g the gradient of b = s (k D)^−β,
the gradient of D is v = −β g b / D, and that of a is 2 a (g (k D)^−β + (α/λ) pool(v)). A kernel returns it with four
sums over all activations: Σ g b, Σ g b log(k D), Σ v P and Σ v M.
"""

import math
from typing import Any, Protocol

import torch
from torch import Tensor

from divnorm.nn.banded import divisive_banded

DTYPES = (torch.float32, torch.bfloat16)


class Kernels(Protocol):
    """`a` and `d_b` lie in memory as (outer, channels, `inner`). `values` are λ, α, β and k, in float32.

    With `relu`, negative values of `a` count as zero. The gradient has a factor of `a`, so it needs no mask.
    """

    def forward(self, a: Tensor, inner: int, relu: bool, values: Tensor) -> Tensor: ...
    def backward(self, a: Tensor, inner: int, relu: bool, values: Tensor, d_b: Tensor) -> tuple[Tensor, Tensor]: ...


def divisive_fused(a: Tensor, values: Tensor, *, kernels: Kernels, relu: bool = False) -> Tensor:
    channels_last = a.movedim(1, -1).is_contiguous()
    a, inner = (a, 1) if channels_last else (a.contiguous(), math.prod(a.shape[2:]))
    b: Tensor = _Fused.apply(a, values.to(a.device).contiguous(), inner, relu, kernels)
    return b


def is_ordinary(tensor: Tensor) -> bool:
    """Whether a kernel may read its memory: nothing is compiling, tracing or transforming the computation."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and type(tensor) in (Tensor, torch.nn.Parameter)
        and not torch._C._are_functorch_transforms_active()
        and torch._C._has_storage(tensor)
        and not (tensor.is_meta or tensor.is_neg())
        and torch.autograd.forward_ad.unpack_dual(tensor).tangent is None
    )


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, values: Tensor, inner: int, relu: bool, kernels: Kernels) -> Tensor:
        ctx.save_for_backward(a, values)
        ctx.inner, ctx.relu, ctx.kernels, ctx.strides = inner, relu, kernels, a.stride()
        return kernels.forward(a, inner, relu, values)

    @staticmethod
    def backward(ctx: Any, d_b: Tensor) -> tuple[Tensor | None, ...]:
        a, values = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_ordinary(d_b):
            return *_differentiable_gradients(a, values, d_b, ctx.relu), None, None, None
        # A hook on saved tensors may have changed the layout of `a` too.
        a, d_b = _with_strides(a, ctx.strides), _with_strides(d_b, ctx.strides)
        d_a, sums = ctx.kernels.backward(a, ctx.inner, ctx.relu, values, d_b)
        (lam, alpha, beta, k), (gb, gb_log, v_pool, v_moment) = values, sums
        d_lam = alpha / lam**2 * (v_moment / lam - v_pool)
        return d_a, torch.stack([d_lam, v_pool / lam, -gb_log, -beta / k * gb]).to(values.dtype), None, None, None


def _with_strides(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    return tensor if tensor.stride() == strides else tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def _differentiable_gradients(a: Tensor, values: Tensor, d_b: Tensor, relu: bool) -> tuple[Tensor | None, ...]:
    """For second derivatives and batched gradients, the banded path does the work again."""
    wanted, create_graph = [each for each in (a, values) if each.requires_grad], torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(a.device.type, enabled=False):
        b = divisive_banded((a.relu() if relu else a).float(), *values).to(a.dtype)
        found = iter(torch.autograd.grad(b, wanted, d_b, create_graph=create_graph))
    return tuple(next(found) if each.requires_grad else None for each in (a, values))
