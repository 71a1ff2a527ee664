"""The divisive normalization layer."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from itertools import pairwise
from numbers import Integral
from typing import ParamSpec, get_args

import torch
from torch import Tensor, nn

from divnorm.nn.architecture import LOWER_BOUNDS, DivisivePath, Pool
from divnorm.nn.banded import divisive_banded
from divnorm.nn.bounds import bounded, bounded_for
from divnorm.nn.fused.choice import kernels_for
from divnorm.nn.fused.function import DTYPES, Kernels, are_ordinary, divisive_fused
from divnorm.nn.plain import divisive_plain
from divnorm.nn.precision import at_least_float32, without_autocast
from divnorm.nn.variants import divisive_variant, pool_weights, terms

# Activations. Fewer take a millisecond on any path, and the kernels take seconds to compile or load.
WORTH_FUSING = 2**16
UNUSED = {"all": ("lam",), "learned": ("lam", "alpha")}  # by these pools, so they do not learn
torch.fx.wrap("divisive_variant")
Arguments = ParamSpec("Arguments")


def _refusing_a_lone_integer(init: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Networks call `norm_layer(channels)`, which would set λ. Only a wrapper can tell that call from `lam=64`."""

    @wraps(init)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if len(args) == 2 and isinstance(number := args[1], Integral):
            raise TypeError(
                f"The first argument of DivisiveNorm is λ, not the number of channels. Write channels={number} or "
                f"lam={number}. As a network's norm_layer, pass `lambda channels: DivisiveNorm(channels=channels)`."
            )
        init(*args, **kwargs)

    return checked


class DivisiveNorm(nn.Module):
    """Divide each squared activation by a weighted sum of its neighbours along the channels.

    Equation 1 of Miller, Chung and Miller (ICLR 2022)::

        b_c = a_c² / (k · (1 + (α/λ) · Σ_{|j| ≤ R} a_{c+j}² · exp(−|j|/λ)))^β      R = ⌊⌈8λ⌉ / 2⌋

    The input has shape (N, C, ...), and channels beyond its ends count as zero. No ReLU is applied.
    `lam`, `alpha`, `beta` and `k` are learned scalars. An optimizer may step them anywhere: the layer uses
    them bounded below, at 0.05, 0, 0 and 0.001, and `bounded()` gives the values in use. They are
    stepped as plain values, as in the authors' code, since logarithms would change how they move in training. A value
    below its bound can come back, except in an exported program or under `torch.func.functionalize`.

    The other arguments give variants. With p = |a|^exponent, the output is p / (k · (1 + S))^β. Before S is taken, p
    is averaged over those positions of a `surround` × `surround` window that lie inside the map. `pool` says what S is:

    - "line": (α/λ) · Σ p · exp(−d/λ) over the channels at a distance d ≤ R, as above.
    - "ring": the same, with d the shorter way round.
    - "sheet", "cube": the same, with the channels row by row on the most nearly square or cubic grid that they fill.
    - "all": α times the mean of p over the channels. λ has no effect.
    - "learned": Σ_j matrix[c, j] · p_j, with a learned matrix that is used bounded below at 0. It starts as the line's
      weights, which is all that λ and α do. It needs the number of `channels`.

    If `channels` is stated, an input with another size along dimension 1 is refused. `DivisiveNorm(64)` is refused
    too, since other normalizations take the channels there: write `channels=64` or `lam=64`.

    `learn` names the scalars that get a gradient. The others keep their values, and stay in the state dict.

    `path` chooses how it is computed: "fused" kernels, a "banded" matrix product, or the "plain" equation. "auto" is
    fused for all but small inputs. Float64, second derivatives, `torch.compile` and `torch.func` are never fused.
    Another exponent, pool or surround has one path, a matrix product.

    >>> layer = DivisiveNorm(lam=1.0, alpha=1.0, beta=1.0, k=1.0)
    >>> layer(torch.tensor([[2.0]])).detach()  # 2² / (1 + 2²)
    tensor([[0.8000]])
    """

    path: DivisivePath = "auto"
    exponent: float = 2.0
    pool: Pool = "line"
    surround: int = 1
    channels: int | None = None
    _relu = False  # see absorb_relus

    @_refusing_a_lone_integer
    def __init__(
        self,
        lam: float = 10.0,
        alpha: float = 0.1,
        beta: float = 1.0,
        k: float = 10.0,
        *,
        exponent: float = 2.0,
        pool: Pool = "line",
        surround: int = 1,
        learn: Collection[str] = ("lam", "alpha", "beta", "k"),
        channels: int | None = None,
        path: DivisivePath = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if path not in get_args(DivisivePath):
            raise ValueError(f"path must be one of {', '.join(get_args(DivisivePath))}, not {path!r}")
        learn = [learn] if isinstance(learn, str) else list(learn)
        _check_variant(exponent, pool, surround, learn, channels)
        self.path, self.exponent, self.pool, self.surround = path, float(exponent), pool, int(surround)
        self.channels = channels
        if self.is_variant and path == "fused":
            raise ValueError("path='fused' is only for the paper's exponent, pool and surround")
        self._initial = {"lam": lam, "alpha": alpha, "beta": beta, "k": k}
        for name, value in self._initial.items():
            if not (math.isfinite(value) and value >= LOWER_BOUNDS[name]):
                raise ValueError(f"{name} must be finite and at least {LOWER_BOUNDS[name]}, not {value}")
            self._initial[name] = float(value)
        self.lam, self.alpha, self.beta, self.k = (
            nn.Parameter(
                torch.empty((), device=device, dtype=dtype), name in learn and name not in UNUSED.get(pool, ())
            )
            for name in self._initial
        )
        if pool == "learned" and channels:
            self.matrix = nn.Parameter(torch.empty(channels, channels, device=device, dtype=dtype))
        self.reset_parameters()

    @property
    def is_variant(self) -> bool:
        """Whether it computes something else than equation 1."""
        return (self.exponent, self.pool, self.surround) != (2, "line", 1)

    def reset_parameters(self) -> None:
        """Go back to the values that the layer was made with."""
        for name, value in self._initial.items():
            nn.init.constant_(getattr(self, name), value)
        if self.pool == "learned":
            with torch.no_grad():
                lam, alpha = at_least_float32(self.lam), at_least_float32(self.alpha)
                self.matrix.copy_(pool_weights("line", len(self.matrix), lam, alpha))

    def bounded(self) -> dict[str, Tensor]:
        """λ, α, β and k as the forward pass uses them."""
        return bounded(self.lam, self.alpha, self.beta, self.k)

    def forward(self, a: Tensor) -> Tensor:
        a = with_channels(a, self.channels)
        values: list[Tensor] = [self.lam, self.alpha, self.beta, self.k]
        if not self.is_variant:
            return divisive_norm(a, values, self.path, self._relu)
        matrix = self.matrix if self.pool == "learned" else None
        return divisive_variant(a, values, matrix, self.exponent, self.pool, self.surround, self._relu)

    def pool_term(self, a: Tensor) -> Tensor:
        """S for each unit of the input, in at least float32. The layer divides by (k · (1 + S))^β.

        >>> DivisiveNorm(lam=1.0, alpha=0.5).pool_term(torch.tensor([[2.0]])).detach()
        tensor([[2.]])
        """
        values: list[Tensor] = [self.lam, self.alpha, self.beta, self.k]
        matrix = self.matrix if self.pool == "learned" else None
        a = with_channels(a, self.channels)
        _, pooled, _, _ = terms(a, values, matrix, self.exponent, self.pool, self.surround, self._relu)
        return pooled.expand_as(a)

    def extra_repr(self) -> str:
        if self.lam.is_meta:
            return ""
        values = ", ".join(f"{name}={value.item():.4g}" for name, value in self.bounded().items())
        variant = f", exponent={self.exponent:g}, pool={self.pool!r}, surround={self.surround}"
        return values + (variant if self.is_variant else "")


def _check_variant(exponent: float, pool: Pool, surround: int, learn: list[str], channels: int | None) -> None:
    if not (math.isfinite(exponent) and exponent > 0):
        raise ValueError(f"exponent must be finite and above 0, not {exponent}")
    if pool not in get_args(Pool):
        raise ValueError(f"pool must be one of {', '.join(get_args(Pool))}, not {pool!r}")
    if surround < 1 or surround % 2 != 1:
        raise ValueError(f"surround must be an odd number of positions, not {surround}")
    if unknown := [name for name in learn if name not in LOWER_BOUNDS]:
        raise ValueError(f"learn can name {', '.join(LOWER_BOUNDS)}, not {unknown[0]!r}")
    if channels is None and pool == "learned":
        raise ValueError("pool='learned' needs the number of channels")
    if channels is not None and not (isinstance(channels, Integral) and channels >= 1):
        raise ValueError(f"channels must be a whole number of at least 1, not {channels!r}")


@torch.fx.wrap
def with_channels(a: Tensor, channels: int | None) -> Tensor:
    """Return `a`, unless the layer would pool over something else than its channels, such as tokens or rows."""
    if channels is not None and not torch.jit.is_tracing() and a.dim() > 1 and a.shape[1] != channels:
        raise ValueError(
            f"This DivisiveNorm was made for {channels} channels, and was given {a.shape[1]} in the shape "
            f"{tuple(a.shape)}. Put the channels second, as in (N, C, ...)."
        )
    return a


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
        return divisive(wide, **bounded_for(wide, values)).to(a.dtype)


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
