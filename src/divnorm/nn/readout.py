"""AlexNet's adaptive average pool and flattening, as one matrix product."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d


class MatrixReadout(nn.Module):
    """For training. The pool's own backward pass takes a fifteenth of a step at quarter width on a CPU."""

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
