"""Finding the operations of any network, by watching one pass."""

from collections.abc import Iterator

from torch import Tensor, nn

from divnorm.analysis.activations import calls_of
from divnorm.analysis.layers import ACTIVATIONS, Operation

_KINDS = {
    "conv": nn.Conv2d,
    "linear": nn.Linear,
    "relu": nn.ReLU,
    "pool": nn.MaxPool2d | nn.AvgPool2d,
    "batch": nn.BatchNorm1d | nn.BatchNorm2d,
    "group": nn.GroupNorm,
    "layer": nn.LayerNorm,
}
_PASSING = nn.Dropout | nn.Dropout2d | nn.Identity | nn.Flatten | nn.AdaptiveAvgPool2d


def operations_of(model: nn.Module, images: Tensor) -> list[Operation]:
    """The calls of its modules in order, less dropout, the final average pool and the logits.

    A layer begins at each convolution or linear map that follows an activation, so a ResNet's shortcut has none of
    its own. A module with an `operation_kind` is one operation, whatever it holds. Functions such as `torch.relu` are
    not seen.

    >>> import torch
    >>> model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Dropout(), nn.Linear(3, 2))
    >>> [tuple(each) for each in operations_of(model, torch.ones(4, 2))]
    [('0', 1, 'linear'), ('1', 1, 'relu')]
    """
    modules = dict(_units(model))
    steps = [(name, _kind(modules[name.partition("#")[0]])) for name in calls_of(model, images, modules)]
    if steps[1:] and steps[-1][1] == "linear":
        steps.pop()
    has_activations = any(kind in ACTIVATIONS for _, kind in steps)
    operations, layer, complete = [], 0, True
    for name, kind in steps:
        if kind in ("conv", "linear") and (complete or not has_activations):
            layer, complete = layer + 1, False
        complete = complete or kind in ACTIVATIONS
        operations.append(Operation(name, max(layer, 1), kind))
    return operations


def _units(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    inside: set[nn.Module] = set()
    for path, module in model.named_modules():
        is_whole = hasattr(module, "operation_kind") or isinstance(module, nn.Conv2d | nn.Linear)
        is_leaf = next(module.children(), None) is None and not isinstance(module, _PASSING)
        if module not in inside and (is_whole or is_leaf):
            inside.update(module.modules())
            yield path, module


def _kind(module: nn.Module) -> str:
    known = (kind for kind, types in _KINDS.items() if isinstance(module, types))
    name = type(module).__name__.lower().replace("divisivenorm", "divisive")
    return getattr(module, "operation_kind", None) or next(known, name)
