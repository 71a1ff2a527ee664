"""Putting normalizations into a network that was written without them."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from divnorm.nn.architecture import BLOCKS
from divnorm.nn.norms import NormFactory


class CallOnMaps(NamedTuple):
    """One call of a module on maps."""

    block: int
    channels: int
    size: int


class InTurn(nn.ModuleList):
    """Stands for a ReLU that a pass calls several times, as a ResNet's block does. Each call gets its own layers."""

    calls = 0

    def forward(self, maps: Tensor) -> Tensor:
        self.calls += 1
        output: Tensor = self[(self.calls - 1) % len(self)](maps)
        return output


def calls_of(
    model: nn.Module, kind: type[nn.Module], side: int, block_of: Callable[[str], int] | None = None
) -> dict[str, list[CallOnMaps | None]]:
    """The calls of each module of a kind, by its path. None is a call on something else than maps.

    Unless `block_of` tells it from the path, a new block begins wherever the maps change their size.
    """
    found, sizes = defaultdict[str, list[CallOnMaps | None]](list), list[int]()

    def note(path: str, _module: nn.Module, _inputs: object, output: Tensor) -> None:
        if output.dim() != 4:
            found[path].append(None)
            return
        sizes.extend({output.shape[2]} - set(sizes))
        block = block_of(path) if block_of else min(sizes.index(output.shape[2]) + 1, BLOCKS[-1])
        found[path].append(CallOnMaps(block, *output.shape[1:3]))

    with ExitStack() as undo, torch.no_grad():
        for path, module in model.named_modules():
            undo.callback(setattr, module, "training", module.training)
            if isinstance(module, kind):
                undo.enter_context(module.register_forward_hook(partial(note, path)))
        model.eval()(torch.zeros(1, 3, side, side))
    return found


def put_after_relus(
    model: nn.Module, relus: dict[str, list[CallOnMaps | None]], norms: NormFactory, among: Container[int] | None = None
) -> None:
    replacements = {}
    for path, calls in relus.items():
        layers = [norms.layers(*call, among) if call else {} for call in calls]
        if any(layers):
            steps = [nn.Sequential(OrderedDict(relu=nn.ReLU(), **each)) for each in layers]
            replacements[model.get_submodule(path)] = InTurn(steps) if steps[1:] else steps[0]
    for path, module in list(model.named_modules(remove_duplicate=False)):  # one ReLU may have several paths
        if module in replacements:
            model.set_submodule(path, replacements[module])
    if any(isinstance(each, InTurn) for each in replacements.values()):
        model.register_forward_pre_hook(_begin_turns)


def _begin_turns(model: nn.Module, _inputs: object) -> None:
    """An analysis may have cut the last pass short."""
    for module in model.modules():
        if isinstance(module, InTurn):
            module.calls = 0
