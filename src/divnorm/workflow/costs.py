"""The size of a run, worked out from its recipe without building it."""

from divnorm.data.catalog import DataSpec
from divnorm.data.sources.shapes import CLASSES
from divnorm.nn import architecture
from divnorm.train.recipe import Recipe


def dataset_size(spec: DataSpec) -> tuple[int, int, int]:
    """Classes, training images and validation images of the standard set."""
    per_class = spec.per_class or 0
    return spec.dataset.full_size or (len(CLASSES), len(CLASSES) * per_class, len(CLASSES) * (per_class // 4))


def network_size(recipe: Recipe) -> architecture.NetworkSize:
    network, classes = recipe.network, dataset_size(recipe.data)[0]
    layout = architecture.LAYOUTS[network.layout]
    return architecture.network_size(layout, network.width, network.second_filter, classes)
