"""The paper's networks, fresh or trained."""

import math
import os
from pathlib import Path
from typing import cast

from torch import nn

from divnorm.errors import suggestion
from divnorm.networks.alexnet import AlexNet
from divnorm.networks.build import build_network
from divnorm.networks.weights import load_trained
from divnorm.nn.architecture import LAYOUTS
from divnorm.spec.consistency import model_named
from divnorm.spec.fields import PARTS
from divnorm.spec.resolve import network_recipe
from divnorm.spec.study import Study


def build_model(name: str, dataset: str, *, num_classes: int | None = None, width: float = 1.0) -> AlexNet:
    """One of the paper's nine networks, untrained, for "cifar100" (32 pixels) or "imagenet" (224).

    >>> sum(weights.numel() for weights in build_model("DivisiveBatch", "cifar100").parameters())
    57197752
    """
    if dataset not in PARTS:
        raise ValueError(f"There is no network for {dataset!r}. {suggestion(dataset, PARTS)}")
    if not (math.isfinite(width) and width > 0) or (num_classes is not None and num_classes < 1):
        raise ValueError(f"width and num_classes must be positive, not {width} and {num_classes}")
    paper = Study()
    recipe = network_recipe(paper, model_named(name, paper, "name"), dataset)
    model = build_network(recipe.model_copy(update={"width": width}), num_classes or LAYOUTS[dataset].classes)
    return cast(AlexNet, model)


def load_model(run_folder: str | os.PathLike[str], *, epoch: int | None = None) -> nn.Module:
    """A run's trained network, on the CPU and in evaluation mode.

    Give it `(pixels - model.mean) / model.std`, for pixels in [0, 1]; its outputs follow `model.classes`.
    `epoch` picks one of the study's `keep_epochs` instead of the last.
    """
    return load_trained(Path(run_folder).expanduser(), epoch)
