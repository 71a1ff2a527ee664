"""The fused layer on a GPU: handing tensors to the kernels. Nothing here waits for the device."""

import math

import torch
from torch import Tensor

from divnorm.nn.fused import cuda_kernels as kernels


def forward(a: Tensor, inner: int, relu: bool, values: Tensor) -> Tensor:
    b = torch.empty_like(a)
    with torch.cuda.device_of(a):
        kernels.forward[_grid(a)](a, b, values, *_sizes(a), inner, relu)
    return b


def backward(a: Tensor, inner: int, relu: bool, values: Tensor, d_b: Tensor) -> tuple[Tensor, Tensor]:
    d_a, direct, v = (torch.empty_like(a, dtype=dtype) for dtype in (a.dtype, torch.float32, torch.float32))
    sums = values.new_empty(math.prod(_grid(a)), 4)  # a row for each program: atomic sums would not be repeatable
    with torch.cuda.device_of(a):
        kernels.backward_local[_grid(a)](a, d_b, direct, v, sums, values, *_sizes(a), inner, relu)
        kernels.backward_pooled[_grid(a)](a, direct, v, d_a, values, *_sizes(a), inner, relu)
    return d_a, sums.sum(dim=0)


def _sizes(a: Tensor) -> tuple[int, int]:
    return a.numel() // a.shape[1], a.shape[1]


def _grid(a: Tensor) -> tuple[int, int]:
    positions, channels = _sizes(a)
    return math.ceil(positions / kernels.ROWS.value), math.ceil(channels / kernels.COLUMNS.value)
