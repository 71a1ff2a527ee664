"""Making a block's normalization layers from their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from torch import nn

from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.standard import ExactResponseNorm, MapGroupNorm, MapLayerNorm


@dataclass(frozen=True)
class Norms:
    """A model's normalizations in order, with the settings of those it has."""

    names: Sequence[str] = ()
    divisive: Sequence[Mapping[str, Any]] | None = None  # initial values, block by block
    groups: int | None = None
    channels_per_group: int | None = None
    lrn_beta: float | None = None
    lrn_blocks: Sequence[int] | None = None

    def layers(self, block: int, channels: int, size: int) -> dict[str, nn.Module]:
        """The layers of a block (from 1) whose maps are `channels` x `size` x `size`."""
        return {
            layer_name(name): self._layer(name, block, channels, size)
            for name in self.names
            if name != "lrn" or block in (self.lrn_blocks or ())
        }

    def _layer(self, name: str, block: int, channels: int, size: int) -> nn.Module:
        match name:
            case "divisive" if self.divisive:
                return DivisiveNorm(**self.divisive[block - 1])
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
        return _imported(name, channels)


def layer_name(name: str) -> str:
    """What a normalization is called inside its block: import paths lose their punctuation."""
    return name.replace(".", "_").replace(":", "_")


def _imported(path: str, channels: int) -> nn.Module:
    try:
        layer = resolve_name(path)(channels)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"Cannot make the normalization {path}({channels}): {error}") from error
    if not isinstance(layer, nn.Module):
        raise ValueError(f"The normalization {path}({channels}) gave a {type(layer).__name__}, not a torch Module")
    return layer
