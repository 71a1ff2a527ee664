"""The divisive normalization layer."""

import math

import torch
from torch import Tensor, nn

from divnorm.nn.architecture import LOWER_BOUNDS
from divnorm.nn.banded import divisive_banded
from divnorm.nn.bounds import lower_bound


class DivisiveNorm(nn.Module):
    """Divide each squared activation by a weighted sum of its neighbours along the channels.

    Equation 1 of Miller, Chung and Miller (ICLR 2022)::

        b_c = a_c² / (k · (1 + (α/λ) · Σ_{|j| ≤ R} a_{c+j}² · exp(−|j|/λ)))^β      R = ⌊⌈8λ⌉ / 2⌋

    The input has shape (N, C, ...), and channels beyond its ends count as zero. No ReLU is applied.
    `lam`, `alpha`, `beta` and `k` are learned scalars. An optimizer may step them anywhere: the layer uses
    them bounded below, at 0.05, 0, 0 and 0.001, and `bounded()` gives the values in use.

    >>> layer = DivisiveNorm(lam=1.0, alpha=1.0, beta=1.0, k=1.0)
    >>> layer(torch.tensor([[2.0]])).detach()  # 2² / (1 + 2²)
    tensor([[0.8000]])
    """

    def __init__(self, lam: float = 10.0, alpha: float = 0.1, beta: float = 1.0, k: float = 10.0) -> None:
        super().__init__()
        self.lam = _parameter("lam", lam)
        self.alpha = _parameter("alpha", alpha)
        self.beta = _parameter("beta", beta)
        self.k = _parameter("k", k)

    def bounded(self) -> dict[str, Tensor]:
        """λ, α, β and k as the forward pass uses them."""
        return {name: lower_bound(getattr(self, name), bound) for name, bound in LOWER_BOUNDS.items()}

    def forward(self, a: Tensor) -> Tensor:
        if a.dim() < 2 or not a.is_floating_point():
            raise ValueError(f"DivisiveNorm needs floats of shape (N, C, ...), not {a.dtype} {tuple(a.shape)}")
        # Squares overflow float16, and bfloat16 cannot count channels past 256.
        dtype = torch.promote_types(a.dtype, torch.float32)
        parameters = {name: value.to(dtype) for name, value in self.bounded().items()}
        if not torch.amp.is_autocast_available(a.device.type):
            return divisive_banded(a.to(dtype), **parameters).to(a.dtype)
        with torch.autocast(a.device.type, enabled=False):
            return divisive_banded(a.to(dtype), **parameters).to(a.dtype)

    def extra_repr(self) -> str:
        if self.lam.is_meta:
            return ""
        return ", ".join(f"{name}={value.item():.4g}" for name, value in self.bounded().items())


def _parameter(name: str, value: float) -> nn.Parameter:
    if not (math.isfinite(value) and value >= LOWER_BOUNDS[name]):
        raise ValueError(f"{name} must be finite and at least {LOWER_BOUNDS[name]}, not {value}")
    return nn.Parameter(torch.tensor(float(value)))
