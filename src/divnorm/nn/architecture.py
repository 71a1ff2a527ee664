"""The shapes of the paper's two AlexNets. Needs no torch, so that settings can be checked quickly."""

import math
from dataclasses import dataclass
from typing import Literal

BLOCKS = (1, 2, 3, 4, 5)
POOLED_BLOCKS = (1, 2, 5)
CANONICAL_NORMS = ("batch", "group", "layer", "instance")
BUILT_IN_NORMS = ("divisive", *CANONICAL_NORMS, "lrn")
LOWER_BOUNDS = {"lam": 0.05, "alpha": 0.0, "beta": 0.0, "k": 0.001}
HIDDEN_UNITS = 4096
DivisivePath = Literal["auto", "fused", "banded", "plain"]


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
