"""Batch norm and a 3 × 3 max pool of stride 2, in one pass over channels-last maps on a CPU.

The pool goes first, and takes each window's smallest value in a channel whose weight is negative.
An image is H rows of W · C values. Loops go along whole rows: one along 16 channels would be too short to vectorise.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from divnorm.nn.fused.cpu_launch import compiled, flat, in_parallel, launch, prange
from divnorm.nn.fused.cpu_tiles import Array, converted
from divnorm.nn.fused.cpu_vectors import F32, I32, inlined


class NormAndPool(torch.autograd.Function):
    """From (N, H, W, C) maps to the pooled output, and each channel's mean and variance."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, Tensor, Tensor]:
        count, height, width, channels = maps.shape
        pooled = torch.empty(count, (height - 1) // 2, (width - 1) // 2 * channels, dtype=torch.float32)
        places, sums = torch.empty_like(pooled, dtype=torch.int32), np.zeros((count, 2, channels))
        origin = maps[0, height // 2, width // 2].float()  # or a large mean would drown the variance
        rows = _along(width, torch.where(weight < 0, -1.0, 1.0), origin).numpy()
        launch(_forward, _forward_in_parts, count, _images(maps), rows, pooled.numpy(), places.numpy(), sums)

        shift, square = torch.from_numpy(sums.sum(axis=0) / (count * height * width))  # by image, whatever the threads
        mean, variance = (origin + shift).float(), (square - shift**2).clamp(min=0).float()
        inverse_spread = torch.rsqrt(variance + eps)
        centre, scale, offset = _along((width - 1) // 2, mean, weight * inverse_spread, bias)
        output = torch.addcmul(offset, pooled.sub_(centre), scale, out=torch.empty_like(pooled, dtype=maps.dtype))
        ctx.save_for_backward(maps, weight, pooled, places, mean, inverse_spread)
        ctx.mark_non_differentiable(mean, variance)
        return output.unflatten(2, (-1, channels)), mean, variance

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        maps, weight, pooled, places, mean, inverse_spread = ctx.saved_tensors
        count, height, width, channels = maps.shape
        d_output, d_maps = d_output.float().contiguous().view(pooled.shape), torch.empty_like(maps)
        d_bias, d_weight = (each.sum((0, 1)).view(-1, channels).sum(0) for each in (d_output, d_output * pooled))
        d_weight, share = d_weight * inverse_spread, -1 / (count * height * width)
        rows = _along(width, mean, weight * inverse_spread, share * d_bias, share * d_weight * inverse_spread).numpy()
        winners = (each.flatten(1).numpy() for each in (places, d_output))
        launch(_backward, _backward_in_parts, count, _images(maps), _images(d_maps), rows, *winners)
        return d_maps, d_weight, d_bias, None


def _along(width: int, *by_channel: Tensor) -> Tensor:
    return torch.stack(by_channel).repeat(1, width)


def _images(maps: Tensor) -> np.ndarray:
    return flat(maps).reshape(*maps.shape[:2], -1)


@compiled
def _forward(start: int, stop: int, maps: Array, rows: Array, pooled: Array, places: Array, sums: Array) -> None:
    """`places` get the winners' offsets in their image, and `sums` Σ d and Σ d² of the distances from the origin."""
    length, channels, signs, origin = maps.shape[2], sums.shape[2], rows[0], rows[1]
    first, second = np.empty(length, F32), np.empty(length, F32)
    down, down_at = np.empty(length, F32), np.empty(length, I32)
    across, across_at = np.empty(length, F32), np.empty(length, I32)
    for n in range(start, stop):
        first[:] = second[:] = 0
        for h in range(maps.shape[1]):
            for i in range(length):
                distance = converted(maps[n, h, i], rows) - origin[i]
                first[i] += distance
                second[i] += distance * distance
        for column in range(0, length, channels):
            for c in range(channels):
                sums[n, 0, c] += first[np.uint64(column + c)]  # unsigned: no test for a negative index
                sums[n, 1, c] += second[np.uint64(column + c)]
        for h in range(pooled.shape[1]):
            _best_down(maps[n, 2 * h], maps[n, 2 * h + 1], maps[n, 2 * h + 2], signs, 2 * h * length, down, down_at)
            _best_across(down, down_at, signs, channels, across, across_at)
            for column in range(0, pooled.shape[2], channels):
                for c in range(channels):
                    pooled[n, h, np.uint64(column + c)] = across[np.uint64(2 * column + c)]
                for c in range(channels):
                    places[n, h, np.uint64(column + c)] = across_at[np.uint64(2 * column + c)]


@inlined
def _better(value: Any, at: Any, other: Any, other_at: Any) -> tuple[Any, Any]:
    wins = other > value
    return other if wins else value, other_at if wins else at


@inlined
def _best_down(top: Array, middle: Array, bottom: Array, signs: Array, offset: int, best: Array, at: Array) -> None:
    length = len(top)
    for i in range(length):
        upper, lower = signs[i] * converted(top[i], best), signs[i] * converted(bottom[i], best)
        value, step = _better(upper, I32(0), signs[i] * converted(middle[i], best), I32(length))
        best[i], step = _better(value, step, lower, I32(2 * length))
        at[i] = I32(offset + i) + step


@inlined
def _best_across(down: Array, down_at: Array, signs: Array, channels: int, best: Array, at: Array) -> None:
    for i in range(len(down) - 2 * channels):
        middle, right = np.uint64(i + channels), np.uint64(i + 2 * channels)
        value, place = _better(down[i], down_at[i], down[middle], down_at[middle])
        value, at[i] = _better(value, place, down[right], down_at[right])
        best[i] = signs[i] * value


@compiled
def _backward(start: int, stop: int, maps: Array, d_maps: Array, rows: Array, places: Array, d_output: Array) -> None:
    mean, scale, constant, slope = rows[0], rows[1], rows[2], rows[3]
    winners = np.zeros(maps.shape[1:], F32)
    flat_winners = winners.ravel()
    for n in range(start, stop):
        for i in range(places.shape[1]):
            flat_winners[np.uint64(places[n, i])] += d_output[n, i]
        for h in range(maps.shape[1]):
            for i in range(maps.shape[2]):
                through_moments = constant[i] + slope[i] * (converted(maps[n, h, i], rows) - mean[i])
                d_maps[n, h, i] = converted(scale[i] * (winners[h, i] + through_moments), d_maps)
                winners[h, i] = 0


@in_parallel
def _forward_in_parts(edges: Any, maps: Any, rows: Any, pooled: Any, places: Any, sums: Any) -> None:
    for part in prange(len(edges) - 1):
        _forward(edges[part], edges[part + 1], maps, rows, pooled, places, sums)


@in_parallel
def _backward_in_parts(edges: Any, maps: Any, d_maps: Any, rows: Any, places: Any, d_output: Any) -> None:
    for part in prange(len(edges) - 1):
        _backward(edges[part], edges[part + 1], maps, d_maps, rows, places, d_output)
