"""The divisive normalization layer."""

import math
from functools import cache
from itertools import pairwise
from typing import get_args

import torch
from torch import Tensor, nn

from divnorm.nn.architecture import LOWER_BOUNDS, DivisivePath
from divnorm.nn.banded import divisive_banded
from divnorm.nn.bounds import lower_bound
from divnorm.nn.fused.choice import kernels_for
from divnorm.nn.fused.function import DTYPES, Kernels, divisive_fused, is_ordinary
from divnorm.nn.plain import divisive_plain

# Activations. Fewer take a millisecond on any path, and the kernels take seconds to compile or load.
WORTH_FUSING = 2**16


class DivisiveNorm(nn.Module):
    """Divide each squared activation by a weighted sum of its neighbours along the channels.

    Equation 1 of Miller, Chung and Miller (ICLR 2022)::

        b_c = a_c² / (k · (1 + (α/λ) · Σ_{|j| ≤ R} a_{c+j}² · exp(−|j|/λ)))^β      R = ⌊⌈8λ⌉ / 2⌋

    The input has shape (N, C, ...), and channels beyond its ends count as zero. No ReLU is applied.
    `lam`, `alpha`, `beta` and `k` are learned scalars. An optimizer may step them anywhere: the layer uses
    them bounded below, at 0.05, 0, 0 and 0.001, and `bounded()` gives the values in use.

    `path` chooses how it is computed: "fused" kernels, a "banded" matrix product, or the "plain" equation. "auto" is
    fused for all but small inputs. Float64, second derivatives, `torch.compile` and `torch.func` are never fused.

    >>> layer = DivisiveNorm(lam=1.0, alpha=1.0, beta=1.0, k=1.0)
    >>> layer(torch.tensor([[2.0]])).detach()  # 2² / (1 + 2²)
    tensor([[0.8000]])
    """

    path: DivisivePath = "auto"
    _relu = False  # see absorb_relus

    def __init__(
        self, lam: float = 10.0, alpha: float = 0.1, beta: float = 1.0, k: float = 10.0, *, path: DivisivePath = "auto"
    ) -> None:
        super().__init__()
        if path not in get_args(DivisivePath):
            raise ValueError(f"path must be one of {', '.join(get_args(DivisivePath))}, not {path!r}")
        self.path = path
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
        if kernels := self._kernels(a):
            values = torch.stack([self.lam, self.alpha, self.beta, self.k]).to(dtype)
            values, stored = lower_bound(values, _bounds_on(values.device)), a if a.dtype in DTYPES else a.to(dtype)
            return divisive_fused(stored, values, kernels=kernels, relu=self._relu).to(a.dtype)
        parameters = {name: value.to(dtype) for name, value in self.bounded().items()}
        a = a.relu() if self._relu else a
        divisive = divisive_plain if self.path == "plain" else divisive_banded
        if not torch.amp.is_autocast_available(a.device.type):
            return divisive(a.to(dtype), **parameters).to(a.dtype)
        with torch.autocast(a.device.type, enabled=False):
            return divisive(a.to(dtype), **parameters).to(a.dtype)

    def _kernels(self, a: Tensor) -> Kernels | None:
        if self.path in ("banded", "plain") or a.dtype == torch.float64 or not is_ordinary(a):
            return None
        if a.numel() < (WORTH_FUSING if self.path == "auto" else 1):
            return None
        return kernels_for(a.device, a.dtype if a.dtype in DTYPES else torch.float32, required=self.path == "fused")

    def extra_repr(self) -> str:
        if self.lam.is_meta:
            return ""
        return ", ".join(f"{name}={value.item():.4g}" for name, value in self.bounded().items())


def absorb_relus(block: nn.Module) -> None:
    """Have a divisive layer do the work of the ReLU before it, which saves two passes over the activations.

    For training only: the analyses look at the ReLU's own output.
    """
    for (name, layer), (_, following) in pairwise(list(block.named_children())):
        if type(layer) is nn.ReLU and type(following) is DivisiveNorm:
            setattr(block, name, nn.Identity())
            following._relu = True


@cache
def _bounds_on(device: torch.device) -> Tensor:
    """So that all four are bounded at once: small operations are a good part of a step."""
    return torch.tensor(list(LOWER_BOUNDS.values()), dtype=torch.float32, device=device)


def _parameter(name: str, value: float) -> nn.Parameter:
    if not (math.isfinite(value) and value >= LOWER_BOUNDS[name]):
        raise ValueError(f"{name} must be finite and at least {LOWER_BOUNDS[name]}, not {value}")
    return nn.Parameter(torch.tensor(float(value)))
