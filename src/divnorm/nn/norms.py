"""Making a block's normalization layers from their names."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from divnorm.nn.architecture import BLOCKS
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.standard import ExactResponseNorm, MapGroupNorm, MapLayerNorm


class Square(nn.Module):
    """The numerator of equation 1: the control that tells squaring from dividing."""

    def forward(self, a: Tensor) -> Tensor:
        return a * a


@dataclass(frozen=True)
class Norms:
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
                return MapLayerNorm([channels, size, size], eps=1e-12)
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
