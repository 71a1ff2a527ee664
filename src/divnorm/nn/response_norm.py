"""Local response normalization with its pool as one product with a banded matrix, for training in bfloat16.

With P the sum of a² over a window of n channels, D = k + (α/n) P and g the gradient of b = a D^−β, the gradient of a is
g D^−β − 2 β (α/n) a · pool(g b / D). The pools are in bfloat16. Whatever adds a little to a lot is in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn

from divnorm.nn.fused.choice import TOLERANCE, Unavailable
from divnorm.nn.norms import ExactResponseNorm
from divnorm.nn.precision import without_autocast


class BandedResponseNorm(ExactResponseNorm):
    def forward(self, maps: Tensor) -> Tensor:
        return banded_response_norm(maps, self) if maps.dtype == torch.bfloat16 else super().forward(maps)


def take_banded_path(layer: ExactResponseNorm, device: torch.device) -> None:
    """Changes the layer in place, once the banded product has matched the layer's own formula on the device."""
    try:
        gap = difference(layer, device)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise Unavailable(f"the banded product cannot run on {device}: {error}") from error
    if not gap <= TOLERANCE[torch.bfloat16]:
        raise Unavailable(f"the banded product's results differ from it by {gap:.1e}")
    layer.__class__ = BandedResponseNorm


def difference(layer: ExactResponseNorm, device: torch.device) -> float:
    """The largest relative difference in the output and the gradient, for a divisor near k and one far above it."""
    generator, gaps = torch.Generator().manual_seed(0), []
    for scale in (1, 300):
        maps, upstream = (scale * torch.rand(2, 2, 48, 5, 7, generator=generator, device="cpu")).bfloat16()
        wide = maps.double().requires_grad_()
        given = maps.to(device, memory_format=torch.channels_last).requires_grad_()
        expected, found = layer(wide), banded_response_norm(given, layer)
        (d_wide,) = torch.autograd.grad(expected, wide, upstream.double())
        (d_given,) = torch.autograd.grad(found, given, upstream.to(device))
        for result, wanted in ((found, expected), (d_given, d_wide)):
            gaps.append((result.cpu() - wanted).abs().max() / wanted.abs().max())
    return torch.stack(gaps).max().item()


def banded_response_norm(maps: Tensor, layer: nn.LocalResponseNorm) -> Tensor:
    with without_autocast(maps):
        normalized: Tensor = _Normalize.apply(
            maps.movedim(1, -1).contiguous(), layer.size, layer.alpha / layer.size, layer.beta, layer.k
        )
    return normalized.movedim(-1, 1)


class _Normalize(torch.autograd.Function):
    """Along the last dimension. An `out` in bfloat16 rounds a result as it is stored, which saves a pass."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, size: int, weight: float, beta: float, k: float) -> Tensor:
        channels = a.shape[-1]
        window = a.new_ones(channels, channels).triu_(-(size // 2)).tril_((size - 1) // 2)  # a row for each channel
        divisor = torch.add(a.new_full((1,), k, dtype=torch.float32), (a * a) @ window.T, alpha=weight)
        gain = divisor.pow(-beta)
        b = torch.mul(a, gain, out=torch.empty_like(a))
        ctx.save_for_backward(a, divisor, gain, window)
        ctx.slope = -2 * beta * weight
        return b

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_b: Tensor) -> tuple[Tensor | None, ...]:
        a, divisor, gain, window = ctx.saved_tensors
        direct = d_b * gain
        through_divisor = torch.div(direct * a, divisor, out=torch.empty_like(a))
        d_a = torch.addcmul(direct, a, through_divisor @ window, value=ctx.slope, out=torch.empty_like(a))
        return d_a, None, None, None, None
