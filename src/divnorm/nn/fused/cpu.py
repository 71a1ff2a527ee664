"""The fused layer on a CPU: handing tensors to the kernels."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from divnorm.nn.architecture import LOWER_BOUNDS
from divnorm.nn.fused import cpu_kernels as kernels
from divnorm.nn.fused.cpu_launch import flat, in_parallel, launch, prange
from divnorm.nn.fused.cpu_vectors import LANES
from divnorm.nn.plain import reach

NAME = "cpu"
_BOUNDS = np.array(list(LOWER_BOUNDS.values()), np.float32)


def forward(a: Tensor, inner: int, relu: bool, values: Tensor) -> Tensor:
    b, bounded = torch.empty_like(a), np.maximum(values.detach().numpy(), _BOUNDS)
    _launch(kernels.forward, _forward_in_parts, a, inner, relu, bounded, (flat(a), flat(b)))
    return b


def backward(a: Tensor, inner: int, relu: bool, values: Tensor, d_b: Tensor) -> tuple[Tensor, Tensor]:
    d_a, sums, unbounded = torch.empty_like(a), np.empty((_tiles(a), 4)), values.detach().numpy()
    lam, alpha, beta, k = bounded = np.maximum(unbounded, _BOUNDS)
    _launch(kernels.backward, _backward_in_parts, a, inner, relu, bounded, (flat(a), flat(d_b), flat(d_a), sums))
    with np.errstate(all="ignore"):  # a diverged run is reported by its loss
        gb, gb_log, v_pool, v_moment = sums.sum(axis=0)  # by tile, so the number of threads does not show in them
        d_lam = alpha / lam**2 * (v_moment / lam - v_pool)
        d_values = np.array([d_lam, v_pool / lam, -gb_log, -beta / k * gb], np.float32)
    return d_a, torch.from_numpy(np.where((unbounded < _BOUNDS) & (d_values > 0), 0, d_values))


def _launch(
    kernel: Any, in_parts: Any, a: Tensor, inner: int, relu: bool, scalars: np.ndarray, arrays: tuple[Any, ...]
) -> None:
    channels = a.shape[1]
    radius = int(np.fmin(reach(torch.from_numpy(scalars)[0]).item(), channels - 1))  # fmin, since λ may be NaN
    distance = np.arange(radius + 1)
    falling = np.exp(-distance / scalars[0])
    decay = np.array([falling, 1 / falling, distance * falling], np.float32)
    launch(kernel, in_parts, _tiles(a), channels, inner, relu, scalars, decay, *arrays)


@in_parallel
def _forward_in_parts(
    edges: Any, channels: int, inner: int, relu: bool, values: Any, decay: Any, a: Any, b: Any
) -> None:
    for part in prange(len(edges) - 1):
        kernels.forward(edges[part], edges[part + 1], channels, inner, relu, values, decay, a, b)


@in_parallel
def _backward_in_parts(
    edges: Any, channels: int, inner: int, relu: bool, values: Any, decay: Any, a: Any, d_b: Any, d_a: Any, sums: Any
) -> None:
    for part in prange(len(edges) - 1):
        kernels.backward(edges[part], edges[part + 1], channels, inner, relu, values, decay, a, d_b, d_a, sums)


def _tiles(a: Tensor) -> int:
    return math.ceil(a.numel() // a.shape[1] / LANES)
