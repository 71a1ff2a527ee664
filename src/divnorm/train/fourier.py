"""Convolutions of small maps by the convolution theorem, for training on a CPU.

A CPU's time goes into arithmetic. On 7 × 7 maps a 3 × 3 filter needs 361 products for each pair of channels, and its
Fourier transform needs 94. The transforms are matrix products too, so PyTorch's own kernels do all the work.
"""

import math
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from divnorm.nn.architecture import Convolution
from divnorm.nn.precision import is_autocast

FILTERS_COST = 64  # transforming the filters takes about as long as multiplying the spectra of this many images


class Transforms(NamedTuple):
    """Each matrix has one row for each real product, and one column for each pixel."""

    of_maps: Tensor
    of_filters: Tensor
    back: Tensor
    gain: float  # apart from the matrices, where bfloat16 would round it alike for every output


@cache
def transforms(side: int, kernel: int, dtype: torch.dtype) -> Transforms:
    period = side + kernel // 2  # what wraps around then meets only the padding
    rows = []
    for frequency in product(range(period), repeat=2):
        opposite = tuple(-each % period for each in frequency)
        if frequency == opposite:
            rows.append((*frequency, 0, 3 / 8))
        elif frequency < opposite:
            # A complex product takes three real ones. Phases a third of a turn apart magnify rounding the least.
            rows += [(*frequency, third / 3, 1) for third in range(3)]
    frequencies, phases, weights = torch.tensor(rows, dtype=torch.float64).split([2, 1, 1], dim=1)

    def waves(positions: Tensor, phases: Tensor) -> Tensor:
        pixels = torch.cartesian_prod(positions, positions).double()
        return torch.cos(2 * math.pi * (frequencies @ pixels.T / period + phases))

    pixels, offsets = torch.arange(side), kernel // 2 - torch.arange(kernel)
    matrices = waves(pixels, phases), waves(offsets, phases), waves(pixels, 2 * phases) * weights
    of_maps, of_filters, back = (matrix.to(dtype) for matrix in matrices)
    # The matrices repeat a few values, so their rounding errors do not cancel.
    inflation = math.prod(float((exact * exact.to(dtype)).sum() / exact.square().sum()) for exact in matrices)
    return Transforms(of_maps, of_filters, back, gain=8 / 3 / period**2 / inflation)


def is_quicker(shape: Convolution, batch_size: int) -> bool:
    """It must halve the arithmetic, since it moves more memory than PyTorch's convolution."""
    products, pixels = 3 / 2 * (shape.size + shape.kernel // 2) ** 2, shape.size**2
    pairs = shape.inputs * shape.channels * (1 + FILTERS_COST / batch_size)
    flops = 2 * products * (pairs + pixels * (shape.inputs + shape.channels))
    return shape.stride == 1 and flops < shape.flops / 2


class FourierConv2d(nn.Conv2d):
    """For square maps, a stride of 1 and the padding that keeps their size."""

    def forward(self, maps: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if is_autocast(maps) else maps.dtype
        *matrices, gain = transforms(maps.shape[-1], self.kernel_size[0], dtype)
        assert self.bias is not None
        convolved: Tensor = _Convolve.apply(
            maps.to(dtype), (gain * self.weight).to(dtype), self.bias.to(dtype), matrices
        )
        return convolved


class _Convolve(torch.autograd.Function):
    """Autograd's own backward pass would copy the largest tensors to transpose them."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, matrices: list[Tensor]) -> Tensor:
        ctx.matrices = of_maps, of_filters, back = matrices
        spectra, filters = _to_spectra(of_maps, maps), _to_spectra(of_filters, weight)
        ctx.save_for_backward(spectra, filters)
        return _to_pixels(back, spectra @ filters.mT).add_(bias[:, None, None])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (of_maps, of_filters, back), (spectra, filters) = ctx.matrices, ctx.saved_tensors
        errors = _to_spectra(back, upstream)
        of_input, of_weight = _to_pixels(of_maps, errors @ filters), _to_pixels(of_filters, errors.mT @ spectra)
        return of_input, of_weight, upstream.sum((0, 2, 3)), None


def _to_spectra(transform: Tensor, maps: Tensor) -> Tensor:
    """(N, C, H, W) to (products, N, C)."""
    by_pixel = maps.permute(2, 3, 0, 1).contiguous().view(transform.shape[1], -1)
    return (transform @ by_pixel).view(-1, *maps.shape[:2])


def _to_pixels(transform: Tensor, spectra: Tensor) -> Tensor:
    """(products, N, C) to (N, C, H, W), by the transposed transform."""
    side = math.isqrt(transform.shape[1])
    by_pixel = (transform.T.contiguous() @ spectra.flatten(1)).view(side, side, *spectra.shape[1:])
    return by_pixel.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
