"""Using someone's model in evaluation mode, and giving it back exactly as it was.

A deep copy would not do: it fails on a pruned model, and a closure in the copy, such as a wrapped `forward`, still
runs the original. So the model itself runs, on copies of its tensors.
"""

import copy
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

# Not their subclasses, which may be read-only.
_CONTAINERS = (dict, OrderedDict, defaultdict, list, set)


class UnmeasurableModelError(ValueError):
    """The model is written in a way that would give wrong numbers."""


def to_evaluation_mode(model: nn.Module) -> None:
    """Also the modules that it keeps in plain lists, which `eval()` misses."""
    modules, _ = _contents(model)
    for module in modules:
        if isinstance(module, torch.jit.ScriptModule):
            raise UnmeasurableModelError(
                f"{module.original_name} is TorchScript, so its layers' outputs cannot be recorded. Give the module it "
                "was made from."
            )
        if module.training:
            module.eval()
        if module.training:
            raise UnmeasurableModelError(f"A {type(module).__name__} in the model stays in training mode after eval().")


@contextmanager
def borrowed(model: nn.Module, *, share_parameters: bool = False) -> Iterator[None]:
    """Inside, the model is in evaluation mode and not compiled. What is done to its attributes and tensors is undone.

    `share_parameters` spares their copying if the model is in evaluation mode already. Otherwise `eval()` may change
    them, as it does when it merges a LoRA layer.
    """
    modules, containers = _contents(model)
    share_parameters = share_parameters and not any(module.training for module in modules)
    copies: dict[int, Any] = {}  # by identity, so that tied weights stay tied
    with ExitStack() as undo:
        for module in modules:  # a parametrization or a lazy module's first pass changes the class
            undo.callback(object.__setattr__, module, "__class__", type(module))
        for container in containers:
            undo.callback(_refill, container, container.copy())
            for key, tensor in _tensors_in(container):
                if not (share_parameters and isinstance(tensor, nn.Parameter)):
                    container[key] = copy.deepcopy(tensor, copies) if tensor.is_leaf else tensor.detach().clone()
        # Compiled code ignores new hooks. Whoever has compiled anything has imported this, which takes seconds.
        if "torch._dynamo" in sys.modules:
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        to_evaluation_mode(model)
        yield


def _contents(model: nn.Module) -> tuple[list[nn.Module], list[Any]]:
    """Its modules, each before its children, and the containers that hold their attributes."""
    modules, containers, seen = [], [], set[int]()
    waiting: list[Any] = [model]
    for item in waiting:
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, nn.Module):
            modules.append(item)
            waiting.append(vars(item))
        elif type(item) in _CONTAINERS:
            containers.append(item)
            waiting.extend(item.values() if isinstance(item, dict) else item)
        elif isinstance(item, tuple):
            waiting.extend(item)
    return modules, containers


def _tensors_in(container: Any) -> list[tuple[Any, Tensor]]:
    if isinstance(container, set):
        return []
    items = container.items() if isinstance(container, dict) else enumerate(container)
    return [(key, value) for key, value in items if isinstance(value, Tensor)]


def _refill(container: Any, content: Any) -> None:
    """In place, since closures and the handles of hooks refer to the container itself."""
    container.clear()
    if isinstance(container, list):
        container.extend(content)
    else:
        container.update(content)
