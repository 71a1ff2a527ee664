"""Layer normalization that leaves channels-last activations in their layout."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm


class MapLayerNorm(nn.LayerNorm):
    """nn.LayerNorm over (C, H, W). That one reorders its input, and slows the pooling and the ReLU around it."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.dim() != 4 or not maps.movedim(1, -1).is_contiguous():
            return super().forward(maps)
        weight, bias = (each.movedim(0, -1).contiguous() for each in (self.weight, self.bias))
        return torch.movedim(layer_norm(maps.movedim(1, -1), weight.shape, weight, bias, self.eps), -1, 1)
