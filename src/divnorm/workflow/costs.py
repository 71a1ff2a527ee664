"""The size of a run, worked out from its recipe without building it."""

from typing import NamedTuple

from divnorm.data.catalog import DataSpec
from divnorm.data.sources.shapes import CLASSES
from divnorm.nn.architecture import BLOCKS, HIDDEN_UNITS, LAYOUTS, POOLED_BLOCKS, scaled
from divnorm.train.recipe import Recipe


class NetworkSize(NamedTuple):
    weights: int  # of the convolutions and linear layers
    flops: int  # of one image's forward pass
    units: int  # of all convolutions


def dataset_size(spec: DataSpec) -> tuple[int, int, int]:
    """Classes, training images and validation images of the standard set."""
    per_class = spec.per_class or 0
    return spec.dataset.full_size or (len(CLASSES), len(CLASSES) * per_class, len(CLASSES) * (per_class // 4))


def network_size(recipe: Recipe) -> NetworkSize:
    network, layout = recipe.network, LAYOUTS[recipe.network.layout]
    size = (layout.image_size + 2 * layout.first_padding - layout.first_filter) // layout.first_stride + 1
    inputs, weights, flops, units = 3, 0, 0, 0
    for block, full_width in zip(BLOCKS, layout.channels, strict=True):
        channels, kernel = (
            scaled(full_width, network.width),
            {1: layout.first_filter, 2: network.second_filter}.get(block, 3),
        )
        weights += inputs * channels * kernel**2
        flops += 2 * inputs * channels * kernel**2 * size**2
        units += channels * size**2
        inputs, size = channels, (size - 3) // 2 + 1 if block in POOLED_BLOCKS else size
    hidden = scaled(HIDDEN_UNITS, network.width)
    linear = hidden * (inputs * 6 * 6 + hidden + dataset_size(recipe.data)[0])
    return NetworkSize(weights + linear, flops + 2 * linear, units)
