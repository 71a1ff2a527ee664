"""Equation 1 with the pool as one product with a banded matrix. Never reads λ back to the host."""

import torch
from torch import Tensor

from divnorm.nn.plain import reach


def divisive_banded(a: Tensor, lam: Tensor, alpha: Tensor, beta: Tensor, k: Tensor) -> Tensor:
    squared = a * a
    pool = _mix_channels(squared, alpha / lam * _band(a.shape[1], lam))
    # exp and log, since the backward pass of a power with a learned exponent costs several times more.
    return squared * torch.exp(-beta * torch.log(torch.addcmul(k, k, pool)))


def _band(channels: int, lam: Tensor) -> Tensor:
    position = torch.arange(channels, device=lam.device, dtype=lam.dtype)
    distance = (position[:, None] - position).abs()
    inside = distance <= reach(lam)
    return torch.exp(-distance * inside / lam) * inside


def _mix_channels(values: Tensor, symmetric: Tensor) -> Tensor:
    """Multiply along the channels, keeping the memory layout of `values`."""
    channels_last = values.movedim(1, -1)
    # A compiler chooses layouts itself, and asking would tie its program to the example's sizes.
    if torch.compiler.is_compiling() or channels_last.is_contiguous():
        return (channels_last @ symmetric).movedim(-1, 1)
    flat = values.flatten(2) if values.dim() > 2 else values.unsqueeze(2)
    return torch.bmm(symmetric.expand(flat.shape[0], -1, -1), flat).view(values.shape)
