"""From a recipe to a network with its initial weights."""

from torch import nn

from divnorm.errors import UserError
from divnorm.nn.alexnet import AlexNet
from divnorm.nn.architecture import LAYOUTS
from divnorm.nn.initial_weights import he_normal
from divnorm.nn.norms import Norms
from divnorm.spec.recipe import NetworkRecipe


def build_network(recipe: NetworkRecipe, num_classes: int) -> AlexNet:
    norms = Norms(
        recipe.norms,
        recipe.divisive,
        recipe.groups,
        recipe.channels_per_group,
        recipe.lrn_beta,
        recipe.lrn_blocks,
    )
    try:
        model = AlexNet(
            LAYOUTS[recipe.layout],
            norms,
            num_classes=num_classes,
            width=recipe.width,
            second_filter=recipe.second_filter,
        )
    except ValueError as error:
        raise UserError(str(error)) from error
    if recipe.conv_init == "he":
        he_normal(model, nn.Conv2d)
    if recipe.linear_init == "he":
        he_normal(model, nn.Linear)
    return model
