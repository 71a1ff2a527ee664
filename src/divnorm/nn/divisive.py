"""The divisive normalization layer."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

import torch
from torch import Tensor, nn

from divnorm.nn.architecture import LOWER_BOUNDS, DivisivePath
from divnorm.nn.banded import divisive_banded
from divnorm.nn.bounds import bounded
from divnorm.nn.fused.choice import kernels_for
from divnorm.nn.fused.function import DTYPES, Kernels, divisive_fused
from divnorm.nn.fused.ordinary import are_ordinary
from divnorm.nn.plain import divisive_plain
from divnorm.nn.precision import at_least_float32, without_autocast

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
        self,
        lam: float = 10.0,
        alpha: float = 0.1,
        beta: float = 1.0,
        k: float = 10.0,
        *,
        path: DivisivePath = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if path not in get_args(DivisivePath):
            raise ValueError(f"path must be one of {', '.join(get_args(DivisivePath))}, not {path!r}")
        self.path = path
        self._initial = {"lam": lam, "alpha": alpha, "beta": beta, "k": k}
        for name, value in self._initial.items():
            if not (math.isfinite(value) and value >= LOWER_BOUNDS[name]):
                raise ValueError(f"{name} must be finite and at least {LOWER_BOUNDS[name]}, not {value}")
            self._initial[name] = float(value)
        self.lam, self.alpha, self.beta, self.k = (
            nn.Parameter(torch.empty((), device=device, dtype=dtype)) for _ in self._initial
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to the values that the layer was made with."""
        for name, value in self._initial.items():
            nn.init.constant_(getattr(self, name), value)

    def bounded(self) -> dict[str, Tensor]:
        """λ, α, β and k as the forward pass uses them."""
        return bounded(self.lam, self.alpha, self.beta, self.k)

    def forward(self, a: Tensor) -> Tensor:
        return divisive_norm(a, [self.lam, self.alpha, self.beta, self.k], self.path, self._relu)

    def extra_repr(self) -> str:
        if self.lam.is_meta:
            return ""
        return ", ".join(f"{name}={value.item():.4g}" for name, value in self.bounded().items())


@torch.fx.wrap  # one node of a traced graph, as PyTorch's own layers are
def divisive_norm(a: Tensor, values: Sequence[Tensor], path: DivisivePath, relu: bool) -> Tensor:
    if a.dim() < 2 or not a.is_floating_point():
        raise ValueError(f"DivisiveNorm needs floats of shape (N, C, ...), not {a.dtype} {tuple(a.shape)}")
    with without_autocast(a):
        if kernels := _kernels(a, values, path):
            stored = a if a.dtype in DTYPES else a.float()
            return divisive_fused(stored, torch.stack(list(values)).float(), kernels=kernels, relu=relu).to(a.dtype)
        # Squares overflow float16, and bfloat16 cannot count channels past 256.
        wide = at_least_float32(a.relu() if relu else a)
        divisive = divisive_plain if path == "plain" else divisive_banded
        return divisive(wide, **bounded(*(value.to(wide.dtype) for value in values))).to(a.dtype)


def _kernels(a: Tensor, values: Sequence[Tensor], path: DivisivePath) -> Kernels | None:
    if path in ("banded", "plain") or a.dtype == torch.float64 or not are_ordinary(a, *values):
        return None
    if a.numel() < (WORTH_FUSING if path == "auto" else 1):
        return None
    return kernels_for(a.device, a.dtype if a.dtype in DTYPES else torch.float32, required=path == "fused")


def absorb_relus(block: nn.Module) -> None:
    """Have a divisive layer do the work of the ReLU before it, which saves two passes over the activations.

    For training only: the analyses look at the ReLU's own output.
    """
    for (name, layer), (_, following) in pairwise(list(block.named_children())):
        if type(layer) is nn.ReLU and type(following) is DivisiveNorm:
            setattr(block, name, nn.Identity())
            following._relu = True
