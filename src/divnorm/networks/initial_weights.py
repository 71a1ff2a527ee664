"""Initial weights: He's rule, and calibration on a batch."""

from functools import partial

import torch
from torch import Tensor, nn

CONV_SPREAD, HIDDEN_SPREAD, LOGIT_SPREAD = 3.0, 1.0, 0.1


def he_normal(model: nn.Module, kind: type[nn.Conv2d] | type[nn.Linear]) -> None:
    """He et al. (2015) by fan-in, with zero bias, on every layer of a kind."""
    for layer in model.modules():
        if isinstance(layer, kind):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


@torch.no_grad()
def calibrate(model: nn.Module, images: Tensor) -> None:
    """Zero the biases and rescale the weights, layer by layer, to set each output's spread on `images`.

    He's rule keeps the spread steady through ReLUs, but not through a layer that squares its input.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    spreads = [CONV_SPREAD if isinstance(layer, nn.Conv2d) else HIDDEN_SPREAD for layer in layers]
    spreads[-1] = LOGIT_SPREAD
    for layer in layers:
        if layer.bias is not None:
            layer.bias.zero_()
    hooks = [
        layer.register_forward_hook(partial(_rescale, spread)) for layer, spread in zip(layers, spreads, strict=True)
    ]
    for module in model.modules():
        module.train(not isinstance(module, nn.Dropout))
    model(images)
    model.train()
    for hook in hooks:
        hook.remove()


def _rescale(spread: float, layer: nn.Conv2d | nn.Linear, _inputs: object, output: Tensor) -> Tensor:
    factor = spread / output.std()
    layer.weight.mul_(factor)
    return output * factor
