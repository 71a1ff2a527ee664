"""AlexNet in fewer passes over its activations. For training only: the analyses look at each operation."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from divnorm.networks.alexnet import READOUT_SIDE, AlexNet
from divnorm.nn.divisive import absorb_relus


def streamline(model: AlexNet) -> None:
    """Changes the model in place. It keeps its function and its `state_dict`."""
    for block in model.children():
        absorb_relus(block)
    model.readout = MatrixReadout(READOUT_SIDE)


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
