"""Making a block's normalization layers from their names, and those that are not divisive."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import group_norm, layer_norm, local_response_norm

from divnorm.nn.architecture import BLOCKS
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.precision import at_least_float32, is_autocast, without_autocast


class Square(nn.Module):
    """The numerator of equation 1: the control that tells squaring from dividing.

    `[square, batch]` has failed to learn on CIFAR-100. The lesion `none` removes the division after training instead.
    """

    def forward(self, a: Tensor) -> Tensor:
        return a * a


@dataclass(frozen=True)
class NormFactory:
    """A model's normalizations in order, with the settings of those it has."""

    names: Sequence[str] = ()
    divisive: Sequence[Mapping[str, Any]] | None = None  # initial values, block by block
    groups: int | None = None
    channels_per_group: int | None = None
    lrn_beta: float | None = None
    lrn_blocks: Sequence[int] | None = None
    options: Sequence[Mapping[str, Any]] | None = None  # for each name: its `blocks`, and its own arguments

    def layers(self, block: int, channels: int, size: int, among: Container[int] | None = None) -> dict[str, nn.Module]:
        """The layers of a block (from 1) whose maps are `channels` x `size` x `size`: all, or those at some places."""
        layers: dict[str, nn.Module] = {}
        for place, name in enumerate(self.names):
            arguments = dict(self.options[place]) if self.options else {}
            blocks = arguments.pop("blocks", (self.lrn_blocks or ()) if name == "lrn" else BLOCKS)
            if block in blocks and (among is None or place in among):
                layer, kind = self._layer(name, block, channels, size, arguments), layer_name(name)
                vars(layer)["operation_kind"] = kind  # the analyses take it for one operation, whatever is inside
                layers[f"{kind}_{len(layers) + 1}" if kind in layers else kind] = layer
        return layers

    def _layer(self, name: str, block: int, channels: int, size: int, arguments: dict[str, Any]) -> nn.Module:
        match name:
            case "divisive" if self.divisive:
                initial = arguments.pop("initial", self.divisive)  # a second divisive layer has its own
                return DivisiveNorm(**initial[block - 1], **arguments, channels=channels)
            case "square":
                return Square()
            case "batch":
                return nn.BatchNorm2d(channels)
            case "group" if self.channels_per_group:
                return MapGroupNorm(channels // self.channels_per_group, channels)
            case "group" if self.groups:
                return MapGroupNorm(self.groups, channels)
            case "layer":
                return MapLayerNorm([channels, size, size], eps=1e-12)  # as in the authors' code
            case "instance":
                return nn.InstanceNorm2d(channels, affine=True)
            case "lrn" if self.lrn_beta:
                # PyTorch divides alpha by the window's size, so this is the paper's 1e-4.
                return ExactResponseNorm(5, alpha=5e-4, beta=self.lrn_beta, k=2.0)
        return users_module("normalization", name, channels, **arguments)


def layer_name(name: str) -> str:
    """What a normalization is called inside its block: import paths lose their punctuation."""
    return name.replace(".", "_").replace(":", "_")


def users_module(what: str, path: str, /, *positional: Any, **arguments: Any) -> nn.Module:
    """What a user's class or function makes."""
    call = f"{path}({', '.join([*map(str, positional), *(f'{name}={value!r}' for name, value in arguments.items())])})"
    try:
        module = resolve_name(path)(*positional, **arguments)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"Cannot make the {what} {call}: {error}") from error
    if not isinstance(module, nn.Module):
        raise ValueError(f"The {what} {call} gave a {type(module).__name__}, not a torch Module")
    return module


# PyTorch's own normalizations, mended for bfloat16 and for channels-last activations. Under autocast a GPU would copy
# the input of layer and group norm to float32, and return float32. Their kernels sum in float32 anyway.
# The functions are wrapped, so that torch.fx leaves their branches alone.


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
