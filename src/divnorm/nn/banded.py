"""Equation 1 with the pool as one product with a banded matrix. Never reads λ back to the host."""

import torch
from torch import Tensor

from divnorm.nn.plain import reach


def divisive_banded(a: Tensor, lam: Tensor, alpha: Tensor, beta: Tensor, k: Tensor) -> Tensor:
    squared, position = a * a, torch.arange(a.shape[1], device=lam.device, dtype=lam.dtype)
    pool = mix_channels(squared, alpha / lam * band((position[:, None] - position).abs(), lam))
    return divide(squared, pool, beta, k)


def divide(drive: Tensor, pool: Tensor, beta: Tensor, k: Tensor) -> Tensor:
    # exp and log, since the backward pass of a power with a learned exponent costs several times more.
    return drive * torch.exp(-beta * torch.log(torch.addcmul(k, k, pool)))


def band(distance: Tensor, lam: Tensor) -> Tensor:
    inside = distance <= reach(lam)
    return torch.exp(-distance * inside / lam) * inside


def mix_channels(values: Tensor, weights: Tensor) -> Tensor:
    """Channel c gets Σ_j weights[c, j] · values[:, j]. The memory layout of `values` is kept."""
    channels_last = values.movedim(1, -1)
    # A compiler chooses layouts itself, and asking would tie its program to the example's sizes.
    if torch.compiler.is_compiling() or channels_last.is_contiguous():
        return (channels_last @ weights.T.contiguous()).movedim(-1, 1)
    flat = values.flatten(2) if values.dim() > 2 else values.unsqueeze(2)
    return torch.bmm(weights.expand(flat.shape[0], -1, -1), flat).view(values.shape)
