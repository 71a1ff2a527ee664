"""From a recipe to a network with its initial weights."""

from typing import Any

from torch import nn

from divnorm.errors import UserError
from divnorm.networks.alexnet import AlexNet
from divnorm.networks.initial_weights import he_normal
from divnorm.networks.other_networks import own_network, standard_network
from divnorm.nn.architecture import BUILT_IN_NETWORKS, LAYOUTS
from divnorm.nn.norms import NormFactory
from divnorm.spec.recipe import NetworkRecipe


class _NumberedNorms(NormFactory):
    """Each divisive layer is told its `block`, by which a lesion finds it in any network."""

    def layers(self, block: int, *arguments: Any, **options: Any) -> dict[str, nn.Module]:
        layers = super().layers(block, *arguments, **options)
        for layer in layers.values():
            if vars(layer)["operation_kind"] == "divisive":
                vars(layer)["block"] = block
        return layers


def build_network(recipe: NetworkRecipe, num_classes: int) -> nn.Module:
    try:
        model = _architecture(recipe, num_classes)
    except ValueError as error:
        raise UserError(str(error)) from error
    if recipe.conv_init == "he":
        he_normal(model, nn.Conv2d)
    if recipe.linear_init == "he":
        he_normal(model, nn.Linear)
    return model


def _architecture(recipe: NetworkRecipe, num_classes: int) -> nn.Module:
    layout, name = LAYOUTS[recipe.layout], recipe.network
    norms = _NumberedNorms(
        recipe.norms,
        recipe.divisive,
        recipe.groups,
        recipe.channels_per_group,
        recipe.lrn_beta,
        recipe.lrn_blocks,
        recipe.options,
    )
    if name == "alexnet":
        return AlexNet(layout, norms, num_classes=num_classes, width=recipe.width, second_filter=recipe.second_filter)
    if name in BUILT_IN_NETWORKS:
        return standard_network(name, norms, side=layout.image_size, num_classes=num_classes, width=recipe.width)
    return own_network(name, norms, side=layout.image_size, num_classes=num_classes)
