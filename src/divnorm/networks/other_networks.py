"""torchvision's ResNet-18 and VGG-11, and a user's own network, with a model's normalizations."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from divnorm.networks.insertion import calls_of, put_after_relus
from divnorm.nn.architecture import CANONICAL_NORMS, HIDDEN_UNITS, scaled
from divnorm.nn.norms import NormFactory, users_module

SMALL_SIDE = 32


class NarrowShortcut(nn.Conv2d):
    """A 1 x 1 convolution with a stride. On a CPU, torch's own backward pass crashes if it has very few channels."""

    def forward(self, maps: Tensor) -> Tensor:
        return nn.functional.conv2d(maps[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias)


def standard_network(name: str, norms: NormFactory, *, side: int, num_classes: int, width: float) -> nn.Module:
    """Canonical norms at the head of the list stand where the network has batch norm. The rest follow its ReLUs.

    So `[batch]` at width 1 is torchvision's `resnet18` or `vgg11_bn`, with the same state dict. What feeds a ResNet's
    sums gets only the canonical norms, and nothing follows the sums: squaring the shortcut again and again erases it.
    """
    model = (_resnet18 if name == "resnet18" else _vgg11)(side, num_classes, width)
    block_of = _resnet_block if name == "resnet18" else None
    batch_norms, relus = (calls_of(model, kind, side, block_of) for kind in (nn.BatchNorm2d, nn.ReLU))
    canonical = [place for place, norm in enumerate(norms.names) if norm in CANONICAL_NORMS]
    leading = [place for number, place in enumerate(canonical) if place == number]
    for path, (site,) in batch_norms.items():
        layers = norms.layers(*site, canonical if path.endswith(("bn2", "downsample.1")) else leading) if site else {}
        only = next(iter(layers.values()), nn.Identity())
        model.set_submodule(path, nn.Sequential(OrderedDict(layers)) if len(layers) > 1 else only)
    # A residual block calls its ReLU again after the sum.
    before_sums = {path: [first, *[None] * len(later)] for path, (first, *later) in relus.items()}
    put_after_relus(model, before_sums, norms, range(len(leading), len(norms.names)))
    return model


def own_network(path: str, norms: NormFactory, *, side: int, num_classes: int) -> nn.Module:
    """`path(num_classes=...)`, with the normalizations after each of its nn.ReLU modules that is given maps."""
    model = as_classifier(users_module("network", path, num_classes=num_classes))
    try:
        relus = calls_of(model, nn.ReLU, side)
    except RuntimeError as error:
        raise ValueError(f"The network {path} fails on images of {side} x {side} pixels: {error}") from error
    blocks = {call.block for calls in relus.values() for call in calls if call}
    for name, options in zip(norms.names, norms.options or [{}] * len(norms.names), strict=True):
        if blocks.isdisjoint(options.get("blocks", blocks)):
            raise ValueError(f"The network {path} has no nn.ReLU module for {name} to follow in the blocks asked for")
    put_after_relus(model, relus, norms)
    return model


def as_classifier(model: nn.Module) -> nn.Module:
    """Has someone else's network take our batches, return bare logits, and allow `model.eval()(images)`."""
    model.register_forward_pre_hook(_contiguous)
    model.register_forward_hook(_logits)
    vars(model)["train"] = partial(_train, model, model.train)
    return model


def _contiguous(_model: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """`view` would fail on channels-last maps."""
    return tuple(each.contiguous() if isinstance(each, Tensor) else each for each in inputs)


def _logits(_model: nn.Module, _inputs: object, output: Any) -> Any:
    """What is named so, or else the only output that is a vector for each image. In doubt, the output as it is."""
    output = output.get("logits", output) if isinstance(output, Mapping) else getattr(output, "logits", output)
    parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else [output]
    vectors = [each for each in parts if isinstance(each, Tensor) and each.dim() > 1 and set(each.shape[2:]) <= {1}]
    return vectors[0].flatten(1) if len(vectors) == 1 else output


def _train(model: nn.Module, own_train: Callable[[bool], object], mode: bool = True) -> nn.Module:
    """A `train` that was overridden often returns nothing, and then so does `eval`."""
    own_train(mode)
    return model


def _resnet18(side: int, num_classes: int, width: float) -> nn.Module:
    from torchvision.models import resnet18  # it takes seconds, which AlexNet's jobs are spared

    model: nn.Module = resnet18()
    if side == SMALL_SIDE:
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    model.fc = nn.Linear(scaled(512, width), num_classes)
    return _at_width(model, width)


def _resnet_block(path: str) -> int:
    """The stem, then layer1 to layer4."""
    return int(path[len("layer")]) + 1 if path.startswith("layer") else 1


def _vgg11(side: int, num_classes: int, width: float) -> nn.Module:
    from torchvision.models import vgg11_bn

    with torch.device("meta"):  # every layer that has weights is made anew, and its classifier has 124 million
        model = vgg11_bn(init_weights=False)
    last_side, hidden = (1, scaled(512, width)) if side == SMALL_SIDE else (7, scaled(HIDDEN_UNITS, width))
    model.avgpool = nn.AdaptiveAvgPool2d(last_side)
    model.classifier[0] = nn.Linear(scaled(512, width) * last_side**2, hidden)
    model.classifier[3], model.classifier[6] = nn.Linear(hidden, hidden), nn.Linear(hidden, num_classes)
    return _at_width(model, width)


def _at_width(model: nn.Module, width: float) -> nn.Module:
    """torchvision has no argument for it."""
    for path, old in list(model.named_modules()):
        if isinstance(old, nn.Conv2d):
            inputs = 3 if old.in_channels == 3 else scaled(old.in_channels, width)
            shape = {name: getattr(old, name) for name in ("kernel_size", "stride", "padding")}
            kind = NarrowShortcut if old.kernel_size == (1, 1) and inputs < 16 else nn.Conv2d
            model.set_submodule(path, kind(inputs, scaled(old.out_channels, width), **shape, bias=old.bias is not None))
        elif isinstance(old, nn.BatchNorm2d):
            model.set_submodule(path, nn.BatchNorm2d(scaled(old.num_features, width)))
    return model
