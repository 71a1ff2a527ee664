"""Batch norm and the max pool after it, for training on a CPU, where the two take a sixth of a quarter-width step."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from divnorm.nn.fused.function import DTYPES

WORTH_FUSING = 2**20  # activations. With fewer, a short run does not earn back the loading of the kernels.


class PoolingBatchNorm(nn.BatchNorm2d):
    """Batch norm keeps or reverses the order within a channel, so the pool can go first and leave it a quarter."""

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
