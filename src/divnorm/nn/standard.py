"""PyTorch's own normalizations, mended for bfloat16 and for channels-last activations.

Under autocast a GPU would copy the input of layer and group norm to float32, and return float32. Their kernels sum in
float32 anyway. The functions are wrapped, so that torch.fx leaves their branches alone.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import group_norm, layer_norm, local_response_norm

from divnorm.nn.precision import at_least_float32, is_autocast, without_autocast


class MapLayerNorm(nn.LayerNorm):
    """nn.LayerNorm over (C, H, W). That one reorders its input, and slows the pooling and the ReLU around it."""

    def forward(self, maps: Tensor) -> Tensor:
        return map_layer_norm(maps, self.weight, self.bias, self.eps)


class MapGroupNorm(nn.GroupNorm):
    """nn.GroupNorm, whose output has its input's layout on a GPU too."""

    def forward(self, maps: Tensor) -> Tensor:
        return map_group_norm(maps, self.num_groups, self.weight, self.bias, self.eps)


class ExactResponseNorm(nn.LocalResponseNorm):
    """The divisor is 2 and a little, and bfloat16 would round the little away."""

    def forward(self, maps: Tensor) -> Tensor:
        return exact_response_norm(maps, self.size, self.alpha, self.beta, self.k)


@torch.fx.wrap
def map_layer_norm(maps: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    weight, bias = _weights_for(maps, weight, bias)
    with without_autocast(maps):
        if not _is_channels_last(maps):
            return layer_norm(maps, weight.shape, weight, bias, eps)
        weight, bias = (each.movedim(0, -1).contiguous() for each in (weight, bias))
        return layer_norm(maps.movedim(1, -1), weight.shape, weight, bias, eps).movedim(-1, 1)


@torch.fx.wrap
def map_group_norm(maps: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    weight, bias = _weights_for(maps, weight, bias)
    with without_autocast(maps):
        normalized = group_norm(maps, groups, weight, bias, eps)
    return normalized.movedim(1, -1).contiguous().movedim(-1, 1) if _is_channels_last(maps) else normalized


@torch.fx.wrap
def exact_response_norm(maps: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    return local_response_norm(at_least_float32(maps), size, alpha, beta, k).to(maps.dtype)


def _weights_for(maps: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Only a CPU's kernels take float32 weights with bfloat16 activations."""
    if maps.device.type != "cpu" and is_autocast(maps):
        return weight.to(maps.dtype), bias.to(maps.dtype)
    return weight, bias


def _is_channels_last(maps: Tensor) -> bool:
    """A compiler chooses layouts itself, and asking would tie its program to the example's sizes."""
    return not torch.compiler.is_compiling() and maps.dim() == 4 and maps.movedim(1, -1).is_contiguous()
