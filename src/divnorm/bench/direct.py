"""The layer as its authors compute it: the baseline of the benchmarks. Written from a description of their method."""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv3d

from divnorm.nn.divisive import DivisiveNorm


class DirectNorm(DivisiveNorm):
    """Convolves the squares with the exponential kernel along the channels, on (N, C, H, W)."""

    def forward(self, a: Tensor) -> Tensor:
        reach = math.ceil(8 * self.lam.item()) // 2
        kernel = torch.exp(-torch.arange(-reach, reach + 1, device=a.device).abs() / self.lam)
        squared = a**2
        pool = conv3d(squared.unsqueeze(1), kernel.view(1, 1, -1, 1, 1), padding=(reach, 0, 0)).squeeze(1)
        return squared / (self.k * (1 + self.alpha / self.lam * pool)) ** self.beta
