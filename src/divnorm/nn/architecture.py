"""The shapes of the paper's two AlexNets. Needs no torch, so that settings can be checked quickly."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

BLOCKS = (1, 2, 3, 4, 5)
POOLED_BLOCKS = (1, 2, 5)
CANONICAL_NORMS = ("batch", "group", "layer", "instance")
BUILT_IN_NORMS = ("divisive", *CANONICAL_NORMS, "lrn", "square")
BUILT_IN_NETWORKS = ("alexnet", "resnet18", "vgg11")
LOWER_BOUNDS = {"lam": 0.05, "alpha": 0.0, "beta": 0.0, "k": 0.001}
HIDDEN_UNITS = 4096
STANDARD_CHANNELS = (64, 128, 256, 512)  # of ResNet-18 and VGG-11
DivisivePath = Literal["auto", "fused", "banded", "plain"]
Pool = Literal["line", "ring", "sheet", "cube", "all", "learned"]


@dataclass(frozen=True)
class Layout:
    image_size: int
    classes: int
    channels: tuple[int, ...]
    first_filter: int
    first_stride: int
    first_padding: int


LAYOUTS = {
    "cifar100": Layout(32, 100, (64, 192, 384, 256, 256), first_filter=3, first_stride=1, first_padding=1),
    "imagenet": Layout(224, 1000, (96, 256, 384, 384, 256), first_filter=11, first_stride=4, first_padding=0),
}


def scaled(units: int, width: float) -> int:
    """`units` times `width`, to the nearest multiple of 4, so that group norm fits at any width.

    >>> scaled(96, 0.25), scaled(96, 0.1), scaled(96, 0.001)
    (24, 8, 4)
    """
    return 4 * max(1, math.floor(units * width / 4 + 0.5))


class Convolution(NamedTuple):
    inputs: int
    channels: int
    kernel: int
    stride: int
    padding: int
    size: int  # of its output's maps

    @property
    def weights(self) -> int:
        return self.inputs * self.channels * self.kernel**2

    @property
    def flops(self) -> int:
        return 2 * self.weights * self.size**2


def convolutions(layout: Layout, width: float, second_filter: int) -> list[Convolution]:
    filters = {
        1: (layout.first_filter, layout.first_stride, layout.first_padding),
        2: (second_filter, 1, second_filter // 2),
    }
    found, inputs, size = [], 3, layout.image_size
    for block, full_width in zip(BLOCKS, layout.channels, strict=True):
        kernel, stride, padding = filters.get(block, (3, 1, 1))
        size = (size + 2 * padding - kernel) // stride + 1
        found.append(Convolution(inputs, scaled(full_width, width), kernel, stride, padding, size))
        inputs, size = found[-1].channels, (size - 3) // 2 + 1 if block in POOLED_BLOCKS else size
    return found


class NetworkSize(NamedTuple):
    weights: int  # of the convolutions and linear layers
    flops: int  # of one image's forward pass
    units: int  # of all convolutions


def network_size(layout: Layout, width: float, second_filter: int, classes: int) -> NetworkSize:
    blocks, hidden = convolutions(layout, width, second_filter), scaled(HIDDEN_UNITS, width)
    linear = hidden * (blocks[-1].channels * 6 * 6 + hidden + classes)
    return NetworkSize(
        weights=linear + sum(block.weights for block in blocks),
        flops=2 * linear + sum(block.flops for block in blocks),
        units=sum(block.channels * block.size**2 for block in blocks),
    )
