"""Telling tensors whose memory a kernel may read from those of PyTorch's compilers and transforms."""

from typing import Any

import torch
from torch import Tensor


def are_ordinary(*tensors: Tensor) -> bool:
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
