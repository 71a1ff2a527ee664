"""AlexNet in fewer passes over its activations. For training only: the analyses look at each operation."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, max_pool2d

from divnorm.networks.alexnet import READOUT_SIDE, AlexNet
from divnorm.nn.divisive import absorb_relus
from divnorm.nn.fused.function import DTYPES

WORTH_FUSING = 2**20  # activations. With fewer, a short run does not earn back the loading of the kernels.


def streamline(model: AlexNet, *, cpu_kernels: bool) -> None:
    """Changes the model in place. It keeps its function and its `state_dict`."""
    for block in model.children():
        absorb_relus(block)
        if cpu_kernels:
            absorb_pool(block)
    model.readout = MatrixReadout(READOUT_SIDE)


class PoolingBatchNorm(nn.BatchNorm2d):
    """Batch norm and the max pool after it, on a CPU.

    Batch norm keeps or reverses the order within a channel, so the pool can go first and leave it a quarter.
    """

    def forward(self, maps: Tensor) -> Tensor:
        worth_fusing = self.training and maps.numel() >= WORTH_FUSING and maps.dtype in DTYPES
        if not worth_fusing or self.momentum is None or self.bias is None or not self.track_running_stats:
            return max_pool2d(super().forward(maps), 3, stride=2)
        from divnorm.nn.fused.cpu_max_pool import NormAndPool

        pooled, mean, variance = NormAndPool.apply(maps.movedim(1, -1).contiguous(), self.weight, self.bias, self.eps)
        count = maps.numel() // self.num_features
        self.get_buffer("running_mean").lerp_(mean, self.momentum)
        self.get_buffer("running_var").lerp_(variance * (count / (count - 1)), self.momentum)
        self.get_buffer("num_batches_tracked").add_(1)
        return pooled.movedim(-1, 1)


def absorb_pool(block: nn.Module) -> None:
    """Have a batch norm of AlexNet do the work of the pool after it."""
    for (_, layer), (pool, following) in pairwise(list(block.named_children())):
        if type(layer) is nn.BatchNorm2d and type(following) is nn.MaxPool2d:
            layer.__class__ = PoolingBatchNorm
            setattr(block, pool, nn.Identity())


class MatrixReadout(nn.Module):
    """The adaptive average pool and the flattening as one matrix product. The pool's own backward pass is slow."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self._matrices: dict[tuple[int, int, torch.dtype, torch.device], Tensor] = {}

    def forward(self, maps: Tensor) -> Tensor:
        _, _, height, width = maps.shape
        kind = height, width, maps.dtype, maps.device
        if kind not in self._matrices:
            one_pixel_each = torch.eye(height * width, device=maps.device).view(-1, height, width)
            self._matrices[kind] = adaptive_avg_pool2d(one_pixel_each, self.side).flatten(1).to(maps.dtype)
        return (maps.reshape(-1, height * width) @ self._matrices[kind]).view(len(maps), -1)
