"""What the CPU's and the GPU's kernels share: the layout they need, and their place among PyTorch's operators.

With s = a², P the pool of s, M the same weighted by |j|, D = 1 + (α/λ) P and g the gradient of b = s (k D)^−β,
the gradient of D is v = −β g b / D, and that of a is 2 a (g (k D)^−β + (α/λ) pool(v)). Those of λ, α, β and k follow
from four sums over all activations: Σ g b, Σ g b log(k D), Σ v P and Σ v M.

As operators, the kernels are seen by whatever traces a real computation, such as `make_fx`.
"""

import math
from typing import Any, Protocol

import torch
from torch import Tensor

from divnorm.nn.banded import divisive_banded
from divnorm.nn.bounds import bounded

DTYPES = (torch.float32, torch.bfloat16)


class Kernels(Protocol):
    """`a` and `d_b` lie in memory as (outer, channels, `inner`). `values` are λ, α, β and k, in float32.

    The kernels bound the values as bounds.py does, and `backward` returns the gradients of `a` and of the values.
    With `relu`, negative values of `a` count as zero. The gradient has a factor of `a`, so it needs no mask.
    """

    NAME: str

    def forward(self, a: Tensor, inner: int, relu: bool, values: Tensor) -> Tensor: ...
    def backward(self, a: Tensor, inner: int, relu: bool, values: Tensor, d_b: Tensor) -> tuple[Tensor, Tensor]: ...


def load(name: str) -> Kernels:
    if name == "cpu":
        from divnorm.nn.fused import cpu

        return cpu
    if name == "cuda":
        from divnorm.nn.fused import cuda

        return cuda
    raise NotImplementedError("there are kernels only for cpu and cuda")


def are_ordinary(*tensors: Tensor) -> bool:
    """Whether a kernel may read their memory, as it may not that of a compiler's or a transform's tensors."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    if any(type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.is_meta for tensor in tensors):
        return False
    try:
        _RefusedByTorchFunc.apply()
        for tensor in tensors:
            tensor.untyped_storage()  # batched gradients have none
    except RuntimeError:
        return False
    return all(torch.autograd.forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors)


class _RefusedByTorchFunc(torch.autograd.Function):
    """Every transform refuses a Function without `setup_context`. There is no other public way to ask for one."""

    @staticmethod
    def forward(ctx: Any) -> None:
        pass


def divisive_fused(a: Tensor, values: Tensor, *, kernels: Kernels, relu: bool = False) -> Tensor:
    b: Tensor = torch.ops.divnorm.forward(a, values.to(a.device).contiguous(), relu, kernels.NAME)
    return b


def _forward(a: Tensor, values: Tensor, relu: bool, kernels: str) -> Tensor:
    return load(kernels).forward(*_dense(a), relu, values)


def _backward(a: Tensor, values: Tensor, relu: bool, kernels: str, d_b: Tensor) -> tuple[Tensor, Tensor]:
    a, inner = _dense(a)
    d_b = d_b if d_b.stride() == a.stride() else torch.empty_like(a).copy_(d_b)
    return load(kernels).backward(a, inner, relu, values, d_b)


def _dense(a: Tensor) -> tuple[Tensor, int]:
    return (a, 1) if a.movedim(1, -1).is_contiguous() else (a.contiguous(), math.prod(a.shape[2:]))


def _keep(ctx: Any, inputs: tuple[Tensor, Tensor, bool, str], output: Tensor) -> None:
    a, values, ctx.relu, ctx.kernels = inputs
    ctx.save_for_backward(a, values)


def _gradients(ctx: Any, d_b: Tensor) -> tuple[Tensor | None, ...]:
    a, values = ctx.saved_tensors
    if not torch.is_grad_enabled() and are_ordinary(d_b):
        return *torch.ops.divnorm.backward(a, values, ctx.relu, ctx.kernels, d_b), None, None
    # For second derivatives and batched gradients, the banded path does the work again.
    wanted, create_graph = [each for each in (a, values) if each.requires_grad], torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(a.device.type, enabled=False):
        b = divisive_banded((a.relu() if ctx.relu else a).float(), **bounded(*values)).to(a.dtype)
        found = iter(torch.autograd.grad(b, wanted, d_b, create_graph=create_graph))
    return *(next(found) if each.requires_grad else None for each in (a, values)), None, None


# Not torch.library.custom_op, whose first call imports the compiler, which costs each job seconds.
_ARGUMENTS = "Tensor a, Tensor values, bool relu, str kernels"
torch.library.define("divnorm::forward", f"({_ARGUMENTS}) -> Tensor")
torch.library.define("divnorm::backward", f"({_ARGUMENTS}, Tensor d_b) -> (Tensor, Tensor)")
torch.library.impl("divnorm::forward", "default", _forward)
torch.library.impl("divnorm::backward", "default", _backward)
torch.library.register_autograd("divnorm::forward", _gradients, setup_context=_keep)
