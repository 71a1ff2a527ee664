"""The layer with another exponent, another pool of channels, or a pool across space. DivisiveNorm defines them."""

import math
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from divnorm.nn.architecture import Pool
from divnorm.nn.banded import band, divide, mix_channels
from divnorm.nn.bounds import at_least, bounded_for
from divnorm.nn.precision import at_least_float32, without_autocast


def divisive_variant(
    a: Tensor, values: list[Tensor], matrix: Tensor | None, exponent: float, pool: Pool, surround: int, relu: bool
) -> Tensor:
    """`values` are λ, α, β and k, and `matrix` is the learned pool."""
    with without_autocast(a):
        return divide(*terms(a, values, matrix, exponent, pool, surround, relu)).to(a.dtype)


def terms(
    a: Tensor, values: list[Tensor], matrix: Tensor | None, exponent: float, pool: Pool, surround: int, relu: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """p, S, β and k of the output p / (k · (1 + S))^β. The pool "all" has one S for all channels."""
    _check_shape(a, surround)
    with without_autocast(a):
        wide = at_least_float32(a.relu() if relu else a)
        lam, alpha, beta, k = bounded_for(wide, values).values()
        drive = _power(wide, exponent)
        local = _local_mean(drive, surround) if surround > 1 else drive
        if pool == "all":
            pooled = alpha * local.mean(dim=1, keepdim=True)
        elif matrix is not None:
            pooled = mix_channels(local, at_least(matrix.to(wide.dtype), 0.0))
        else:
            pooled = mix_channels(local, pool_weights(pool, a.shape[1], lam, alpha))
        return drive, pooled, beta, k


def pool_weights(pool: Pool, channels: int, lam: Tensor, alpha: Tensor) -> Tensor:
    """(α/λ) · exp(−d/λ) between every two channels that are within reach."""
    sides = grid(channels, {"sheet": 2, "cube": 3}.get(pool, 1))
    channel = torch.arange(channels, device=lam.device)
    places = [channel // math.prod(sides[axis + 1 :]) % side for axis, side in enumerate(sides)]
    squares = torch.stack([(place[:, None] - place) ** 2 for place in places])
    distance = squares.sum(dim=0).to(lam.dtype).sqrt()
    if pool == "ring":
        distance = torch.minimum(distance, channels - distance)
    return alpha / lam * band(distance, lam)


def grid(channels: int, dimensions: int) -> tuple[int, ...]:
    """The sides of the grid that the channels fill, shortest first, whose longest and shortest differ least.

    >>> grid(96, 2), grid(96, 3), grid(7, 2)
    ((8, 12), (4, 4, 6), (1, 7))
    """
    divisors = [side for side in range(1, channels + 1) if channels % side == 0]
    grids = [sides for sides in combinations_with_replacement(divisors, dimensions) if math.prod(sides) == channels]
    return min(grids, key=lambda sides: (sides[-1] - sides[0], sides[-1]), default=(channels,))


def _power(a: Tensor, exponent: float) -> Tensor:
    if exponent == 2:
        return a * a
    if exponent == 1:
        return a.abs()
    # A ReLU puts out many zeros, where an exponent below 1 has an infinite slope. They get no gradient.
    not_zero = a.detach().sign().abs()
    return torch.exp(exponent * torch.log(a.abs() + (1 - not_zero))) * not_zero


def _local_mean(maps: Tensor, window: int) -> Tensor:
    """Down the columns and then along the rows, as matrix products, whose time does not depend on the window."""
    count, channels, height, width = maps.shape
    down, along = (_means_within(size, window // 2, maps) for size in (height, width))
    pixels = maps.movedim(1, -1)
    if torch.compiler.is_compiling() or not pixels.is_contiguous():
        return down @ maps @ along.T
    rows = torch.bmm(down.expand(count, -1, -1), pixels.flatten(2)).view(count * height, width, channels)
    return torch.bmm(along.expand(count * height, -1, -1), rows).view(pixels.shape).movedim(-1, 1)


def _means_within(size: int, reach: int, like: Tensor) -> Tensor:
    position = torch.arange(size, device=like.device)
    near = ((position[:, None] - position).abs() <= reach).to(like.dtype)
    return near / near.sum(dim=1, keepdim=True)


def _check_shape(a: Tensor, surround: int) -> None:
    if not a.is_floating_point() or (a.dim() != 4 if surround > 1 else a.dim() < 2):
        shape = "(N, C, H, W) for a surround" if surround > 1 else "(N, C, ...)"
        raise ValueError(f"DivisiveNorm needs floats of shape {shape}, not {a.dtype} {tuple(a.shape)}")
