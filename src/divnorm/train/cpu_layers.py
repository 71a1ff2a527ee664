"""AlexNet's layers in the forms that train quickest on a CPU."""

import torch
from torch import Tensor, nn

from divnorm.hardware import has_matrix_unit
from divnorm.networks.alexnet import AlexNet
from divnorm.nn.architecture import BLOCKS, LAYOUTS, convolutions
from divnorm.spec.recipe import Recipe
from divnorm.train.fourier import FourierConv2d, is_quicker


def take_cpu_layers(model: AlexNet, recipe: Recipe, precision: str) -> None:
    """Changes the model in place. It keeps its `state_dict`, and its function but for rounding."""
    for hidden in (model.hidden1, model.hidden2):
        hidden.get_submodule("dropout").__class__ = QuickDropout
    network = recipe.network
    # A matrix unit makes arithmetic cheap, and a user's layer may change the size of the maps.
    if precision != "bfloat16" or has_matrix_unit() or network.imported:
        return
    shapes = convolutions(LAYOUTS[network.layout], network.width, network.second_filter)
    for block, shape in zip(BLOCKS, shapes, strict=True):
        if is_quicker(shape, recipe.batch_size):
            model.get_submodule(f"block{block}.conv").__class__ = FourierConv2d


class QuickDropout(nn.Dropout):
    """It drops the very units that nn.Dropout would. `rand` draws the same numbers sooner than `bernoulli`."""

    def forward(self, units: Tensor) -> Tensor:
        if not self.training:
            return units
        kept = torch.rand(units.shape, dtype=torch.float64) < 1 - self.p
        return units * kept.to(units.dtype).div_(1 - self.p)
