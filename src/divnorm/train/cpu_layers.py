"""AlexNet's layers in the forms that train quickest on a CPU."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from divnorm.hardware import has_matrix_unit
from divnorm.networks.alexnet import AlexNet
from divnorm.nn.architecture import BLOCKS, LAYOUTS, convolutions
from divnorm.spec.recipe import Recipe
from divnorm.train.fourier import FourierConv2d, is_quicker

if TYPE_CHECKING:
    from divnorm.train.quick_linear import QuickLinear

LARGE_LAYER = 2**22  # fewer weights stay in the cache anyway


def take_cpu_layers(model: AlexNet, recipe: Recipe, precision: str) -> list["QuickLinear"]:
    """Changes the model in place. It keeps its `state_dict`, and its function but for rounding.

    Returns the layers that now take their own steps of descent.
    """
    for hidden in (model.hidden1, model.hidden2):
        hidden.get_submodule("dropout").__class__ = QuickDropout
    network = recipe.network
    # A matrix unit makes arithmetic cheap, and a user's layer may change the size of the maps.
    if precision != "bfloat16" or has_matrix_unit() or network.imported:
        return []
    shapes = convolutions(LAYOUTS[network.layout], network.width, network.second_filter)
    for block, shape in zip(BLOCKS, shapes, strict=True):
        if is_quicker(shape, recipe.batch_size):
            model.get_submodule(f"block{block}.conv").__class__ = FourierConv2d
    large = [layer for layer in model.modules() if isinstance(layer, nn.Linear) and layer.weight.numel() >= LARGE_LAYER]
    if not large or recipe.clip_norm or not recipe.momentum:
        return []
    from divnorm.train.quick_linear import QuickLinear  # Numba is slow to import

    for layer in large:
        layer.__class__ = QuickLinear
    return [layer for layer in large if isinstance(layer, QuickLinear)]


class QuickDropout(nn.Dropout):
    """It drops the very units that nn.Dropout would. `rand` draws the same numbers sooner than `bernoulli`."""

    def forward(self, units: Tensor) -> Tensor:
        if not self.training:
            return units
        kept = torch.rand(units.shape, dtype=torch.float64) < 1 - self.p
        return units * kept.to(units.dtype).div_(1 - self.p)
