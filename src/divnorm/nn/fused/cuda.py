"""The fused layer on a GPU: handing tensors to the kernels. Nothing here waits for the device."""

import math

import torch
from torch import Tensor

from divnorm.nn.fused import cuda_kernels as kernels

NAME = "cuda"


def forward(a: Tensor, inner: int, relu: bool, values: Tensor) -> Tensor:
    b = torch.empty_like(a)
    with torch.cuda.device_of(a):
        shared = (_band(a, values), values, *_sizes(a), inner, relu, _is_exact(a))
        kernels.forward[_grid(a)](a, b, *shared, **kernels.options(inner))
    return b


def backward(a: Tensor, inner: int, relu: bool, values: Tensor, d_b: Tensor) -> tuple[Tensor, Tensor]:
    d_a, direct, v = (torch.empty_like(a, dtype=dtype) for dtype in (a.dtype, torch.float32, torch.float32))
    grid, d_values = _grid(a), torch.empty_like(values)
    sums = values.new_empty(math.prod(grid), 4)  # a row for each program: atomic sums would not be repeatable
    with torch.cuda.device_of(a):
        shared = (direct, v, sums, _band(a, values), values, *_sizes(a), inner, relu, _is_exact(a))
        kernels.backward_local[grid](a, d_b, *shared, **kernels.options(inner))
        kernels.backward_pooled[grid](a, d_a, *shared, **kernels.options(inner))
        kernels.backward_values[(1,)](sums, len(sums), values, d_values)
    return d_a, d_values


def _band(a: Tensor, values: Tensor) -> Tensor:
    pieces = 2 * _grid(a)[1] - 1
    band = values.new_empty(pieces, 2, kernels.COLUMNS.value, kernels.COLUMNS.value)
    kernels.fill_band[(pieces,)](band, values, a.shape[1], _is_exact(a))
    return band


def _is_exact(a: Tensor) -> bool:
    return a.dtype == torch.float32


def _sizes(a: Tensor) -> tuple[int, int]:
    return a.numel() // a.shape[1], a.shape[1]


def _grid(a: Tensor) -> tuple[int, int]:
    positions, channels = _sizes(a)
    return math.ceil(positions / kernels.ROWS.value), math.ceil(channels / kernels.COLUMNS.value)
