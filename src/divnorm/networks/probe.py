"""The outputs and gradients of the built-in layers at fixed weights, which tell an edit of a layer from rounding.

Stored runs hold these numbers, so no case or constant here may ever change. A new layer gets a new name.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from divnorm.hardware import exact_float32
from divnorm.networks.alexnet import AlexNet
from divnorm.networks.other_networks import standard_network
from divnorm.networks.streamline import streamline
from divnorm.nn.architecture import BLOCKS, BUILT_IN_NETWORKS, LAYOUTS, DivisivePath
from divnorm.nn.divisive import DivisiveNorm, absorb_relus
from divnorm.nn.norms import NormFactory
from divnorm.results.layer_probe import LayerProbe, divisive_names, layers_in
from divnorm.spec.recipe import NetworkRecipe

# The fused kernels take seconds to load, and are never used until they have matched the plain path on their device.
PATHS: tuple[DivisivePath, ...] = ("plain", "banded")
# The block, its channels, the size of its inputs, and λ, α, β and k. The last three cases lie below the lower bounds.
CASES = [
    (1, 16, 0.01, (1.3, 0.7, 1.2, 0.002)),
    (2, 64, 30.0, (3.1, 0.1, 0.6, 10.0)),
    (3, 96, 1.0, (0.6, 1.0, 1.0, 0.5)),
    (4, 192, 3.0, (9.7, 2.0, 0.8, 2.0)),
    (5, 24, 0.3, (0.01, 0.5, 0.9, -1.0)),
    (5, 32, 3.0, (1.1, -0.1, 1.0, 1.0)),
    (5, 40, 3.0, (1.1, 1.0, -0.1, 1.0)),
]
SIDE, WIDTH, CLASSES = 4, 1 / 16, 8


def probe_of(recipe: NetworkRecipe, model: nn.Module, known: LayerProbe | None = None) -> LayerProbe:
    """Of the layers that a run has. A user's layer or network may have a DivisiveNorm inside.

    A layer that is in `known` is not probed again, and the others are added to it.
    """
    inside = [divisive_names(vars(layer)) for layer in model.modules() if isinstance(layer, DivisiveNorm)]
    names, known = layers_in(recipe).union(*inside), {} if known is None else known
    known |= probe_layers(names - known.keys())
    return {name: known[name] for name in sorted(names)}


def probe_layers(names: Iterable[str]) -> LayerProbe:
    """It runs on the host, whatever the caller has turned on, and leaves the random generators as they were."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.device("cpu"),
        torch.random.fork_rng(devices=[]),
        exact_float32(),
    ):
        return {name: np.sum([_response(*case) for case in _cases(name)], axis=0).tolist() for name in sorted(names)}


def _cases(name: str) -> Iterator[tuple[nn.Module, Tensor]]:
    """Each module with its input. Its weights are fixed."""
    kind, _, variant = name.partition(" ")
    setting, _, value = variant.partition("=")
    if kind in BUILT_IN_NETWORKS:
        yield from _network_cases(kind, value)
        return
    for block, channels, scale, scalars in CASES:
        variants: dict[str, list[dict[str, Any]]] = {
            "": [{"path": path} for path in PATHS] if kind == "divisive" else [{}],
            "exponent": [{"exponent": (1, 0.5, 1.5, 3, 1)[block - 1]}],
            "surround": [{"surround": 3}],
            "pool": [{"pool": value}],
        }
        for options in variants[setting]:
            per_group = 8 if block % 2 else None
            norms = NormFactory([kind], [{}] * len(BLOCKS), 4, per_group, 0.75, BLOCKS, [options])
            layer = nn.Sequential(*norms.layers(block, channels, SIDE).values())
            _with_fixed_weights(layer.float())
            if kind == "divisive":
                for scalar, start in zip(("lam", "alpha", "beta", "k"), scalars, strict=True):
                    nn.init.constant_(layer[0].get_parameter(scalar), start)
            maps = scale * (_fixed(f"maps {block}", 2, channels, SIDE, SIDE).float() + 0.25)
            yield layer.train(), maps.contiguous(memory_format=torch.channels_last)
            yield layer.eval(), maps  # with the statistics that training has just left
            absorb_relus(after_relu := nn.Sequential(nn.ReLU(), *layer))
            yield after_relu.train(), maps


class _StandIns(NormFactory):
    """Puts one of torch's layers wherever a normalization goes, so that an edit of ours is blamed on that alone."""

    def _layer(self, name: str, block: int, channels: int, size: int, arguments: dict[str, Any]) -> nn.Module:
        return nn.BatchNorm2d(channels)


def _network_cases(name: str, layout: str) -> Iterator[tuple[nn.Module, Tensor]]:
    """In float64, since rounding that takes one unit across its ReLU's threshold would change the gradients."""
    norms, side = _StandIns(["group", "divisive", "batch"]), LAYOUTS[layout].image_size
    if name == "alexnet":
        model: nn.Module = AlexNet(LAYOUTS[layout], norms, num_classes=CLASSES, width=WIDTH, second_filter=3)
    else:
        model = standard_network(name, norms, side=side, num_classes=CLASSES, width=WIDTH)
    images = 2 * _fixed("images", 1, 3, side, side)
    yield _with_fixed_weights(model.double()).eval(), images
    if isinstance(model, AlexNet):
        streamline(model)
        yield model.eval(), images


@torch.no_grad()
def _with_fixed_weights(model: nn.Module) -> nn.Module:
    for name, weight in model.named_parameters():
        values = _fixed(name, *weight.shape)
        if weight.dim() in (2, 4):
            weight.copy_(values * (3 / weight[0].numel()) ** 0.5)
        elif weight.dim():
            weight.copy_(values / 8 + 1 / 16 if name.endswith("bias") else values / 2 + 1)
    return model


def _response(module: nn.Module, given: Tensor) -> list[float]:
    """Two numbers each for the output, the input's gradient and the weights' gradients."""
    torch.default_generator.manual_seed(0)  # for an edit that adds noise
    given = given.clone().requires_grad_()
    weights = [weight for _, weight in sorted(module.named_parameters()) if weight.requires_grad]
    output = module(given.clone())  # an edit may work in place
    # Mostly of one sign: a sum over the units that nearly cancelled would magnify rounding.
    upstream = _fixed(f"upstream {module.training}", *output.shape) + (0.5 if module.training else -0.5)
    loss = (output * upstream.to(output.dtype)).sum()
    of_input, *of_weights = torch.autograd.grad(loss, [given, *weights], materialize_grads=True)
    return [*_summary([output]), *_summary([of_input]), *_summary(of_weights)]


def _summary(tensors: list[Tensor]) -> list[float]:
    """The logarithm of their length as one vector, and how far that vector leans in a fixed direction."""
    values = torch.cat([torch.zeros(1), *(each.detach().flatten() for each in tensors)]).double().nan_to_num(7, 8, 9)
    length = values.norm()
    return [length.log().item(), (values @ _fixed("direction", len(values)) / length).item()] if length else [0, 0]


def _fixed(name: str, *shape: int) -> Tensor:
    """Uniform between -1 and 1. They come from a standard hash function, which no library's update can change."""
    digits = np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * int(np.prod(shape))), "<i2")
    return torch.from_numpy((digits + 0.5) / 2**15).reshape(shape)
