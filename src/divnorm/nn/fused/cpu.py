"""The fused layer on a CPU: handing tensors to the kernels, on as many threads as torch has."""

import math
import threading
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from divnorm.nn.architecture import LOWER_BOUNDS
from divnorm.nn.fused import cpu_kernels as kernels
from divnorm.nn.fused.cpu_vectors import LANES
from divnorm.nn.plain import reach

NAME = "cpu"
_BOUNDS = np.array(list(LOWER_BOUNDS.values()), np.float32)
prange: Any = numba.prange
_one_at_a_time = threading.Lock()  # not all of Numba's thread pools can be entered twice


def forward(a: Tensor, inner: int, relu: bool, values: Tensor) -> Tensor:
    b, bounded = torch.empty_like(a), np.maximum(values.detach().numpy(), _BOUNDS)
    _launch(kernels.forward, _forward_in_parts, a, inner, relu, bounded, (_flat(a), _flat(b)))
    return b


def backward(a: Tensor, inner: int, relu: bool, values: Tensor, d_b: Tensor) -> tuple[Tensor, Tensor]:
    d_a, sums, unbounded = torch.empty_like(a), np.empty((_tiles(a), 4)), values.detach().numpy()
    lam, alpha, beta, k = bounded = np.maximum(unbounded, _BOUNDS)
    _launch(kernels.backward, _backward_in_parts, a, inner, relu, bounded, (_flat(a), _flat(d_b), _flat(d_a), sums))
    with np.errstate(all="ignore"):  # a diverged run is reported by its loss
        gb, gb_log, v_pool, v_moment = sums.sum(axis=0)  # by tile, so the number of threads does not show in them
        d_lam = alpha / lam**2 * (v_moment / lam - v_pool)
        d_values = np.array([d_lam, v_pool / lam, -gb_log, -beta / k * gb], np.float32)
    return d_a, torch.from_numpy(np.where((unbounded < _BOUNDS) & (d_values > 0), 0, d_values))


def _launch(
    kernel: Any, in_parts: Any, a: Tensor, inner: int, relu: bool, scalars: np.ndarray, arrays: tuple[Any, ...]
) -> None:
    channels, threads = a.shape[1], torch.get_num_threads()
    radius = int(np.fmin(reach(torch.from_numpy(scalars)[0]).item(), channels - 1))  # fmin, since λ may be NaN
    distance = np.arange(radius + 1)
    falling = np.exp(-distance / scalars[0])
    decay = np.array([falling, 1 / falling, distance * falling], np.float32)
    if threads == 1:  # and no thread pool is started, so this is safe after a fork
        kernel(0, _tiles(a), (channels, inner, relu), scalars, decay, *arrays)
        return
    with _one_at_a_time:
        before = numba.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        in_parts(np.arange(threads + 1) * _tiles(a) // threads, channels, inner, relu, scalars, decay, *arrays)
        numba.set_num_threads(before)
    if torch.get_num_threads() != threads:  # Numba's start sets the count in the OpenMP that it shares with torch
        torch.set_num_threads(threads)


@kernels.in_parallel
def _forward_in_parts(
    edges: Any, channels: int, inner: int, relu: bool, values: Any, decay: Any, a: Any, b: Any
) -> None:
    for part in prange(len(edges) - 1):
        kernels.forward(edges[part], edges[part + 1], (channels, inner, relu), values, decay, a, b)


@kernels.in_parallel
def _backward_in_parts(
    edges: Any, channels: int, inner: int, relu: bool, values: Any, decay: Any, a: Any, d_b: Any, d_a: Any, sums: Any
) -> None:
    for part in prange(len(edges) - 1):
        kernels.backward(edges[part], edges[part + 1], (channels, inner, relu), values, decay, a, d_b, d_a, sums)


def _tiles(a: Tensor) -> int:
    return math.ceil(a.numel() // a.shape[1] / LANES)


def _flat(dense: Tensor) -> np.ndarray:
    flat = dense.detach().as_strided((dense.numel(),), (1,))
    return (flat.view(torch.int16) if flat.dtype == torch.bfloat16 else flat).numpy()
