"""Equation 1 as the paper writes it. Slow; the fast paths are tested against it."""

import torch
from torch import Tensor


def reach(lam: Tensor) -> Tensor:
    """How many channels the pool covers to each side, rounded as in the authors' code."""
    return torch.floor(torch.ceil(8 * lam.detach()) / 2)


def divisive_plain(a: Tensor, lam: Tensor, alpha: Tensor, beta: Tensor, k: Tensor) -> Tensor:
    """b_c = a_c² / (k · (1 + (α/λ) · Σ_{|j| ≤ R} a_{c+j}² · exp(−|j|/λ)))^β, for `a` of shape (N, C, ...)."""
    channels = a.shape[1]
    radius = int(reach(lam).nan_to_num().clamp(max=channels - 1))
    zeros = a.new_zeros(a.shape[0], radius, *a.shape[2:])
    padded = torch.cat([zeros, a, zeros], dim=1)

    pool = torch.zeros_like(a)
    for j in range(-radius, radius + 1):
        neighbour = padded[:, radius + j : radius + j + channels]
        pool = pool + neighbour**2 * torch.exp(-abs(j) / lam)
    # Not **, which would hide a diverged parameter: 1 ** NaN and NaN ** 0 are 1.
    return a**2 / torch.exp(beta * torch.log(k * (1 + alpha / lam * pool)))
