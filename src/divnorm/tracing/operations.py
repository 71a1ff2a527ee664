"""Finding the operations and layers of any network, by watching it run.

A network can be written in many ways: with modules or functions, with subclasses that do several things, with
activations of its own. So what a call is follows from what it does, wherever its type does not say.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from divnorm.tracing.activations import Call, first_tensor, watch
from divnorm.tracing.borrowing import UnmeasurableModelError, borrowed
from divnorm.tracing.layers import ACTIVATIONS, Operation, kind_of_function

_KINDS_OF_MODULES = {
    "conv": nn.Conv2d,
    "linear": nn.Linear,
    "pool": nn.MaxPool2d | nn.AvgPool2d,
    "batch": nn.BatchNorm1d | nn.BatchNorm2d,
    "group": nn.GroupNorm,
    "layer": nn.LayerNorm,
}
_WEIGHTED = ("conv", "linear")
# The kind of a piece of a nonlinear formula, such as the product in `x * x.sigmoid()`. It is no operation by itself.
_PIECE = "piece of a formula"


class Survey(NamedTuple):
    operations: list[Operation]
    filters: dict[int, Tensor]  # by layer, the weights that its first convolution of maps used
    ends_in_sigmoid: bool
    unclear_layers: str | None  # why the layers cannot be told apart
    unclear_outputs: str | None  # why an operation's output cannot be taken image by image


class _Step(NamedTuple):
    call: Call
    kind: str


def operations_of(model: nn.Module, images: Tensor) -> list[Operation]:
    """Its operations in order, less dropout, reshaping, padding, the adaptive average pool and the logits.

    A layer begins at each convolution or linear map that follows an activation, so a ResNet's shortcut has none of
    its own, and after a pool over whole maps. A module with an `operation_kind` is one operation, whatever it holds.

    >>> model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Dropout(), nn.Linear(3, 2))
    >>> [tuple(each) for each in operations_of(model, torch.ones(4, 2))]
    [('0', 1, 'linear'), ('1', 1, 'relu')]
    """
    found = survey(model, images)
    if problem := found.unclear_layers or found.unclear_outputs:
        raise UnmeasurableModelError(problem)
    return found.operations


def survey(model: nn.Module, images: Tensor) -> Survey:
    """`images` are three or more. Their values do not matter."""
    run = _Run(model, images)
    with borrowed(model, share_parameters=True), torch.no_grad():  # some modules are tried on other inputs
        steps = run.steps_of(run.whole)
    ends_in_sigmoid = bool(steps) and steps[-1].kind == "sigmoid"
    steps = _without_logits(steps)
    first_weighted = next((place for place, step in enumerate(steps) if step.kind in _WEIGHTED), len(steps))
    # A formula before the first weights only prepares the images.
    pieces = [step.call.name for step in steps[first_weighted:] if step.kind == _PIECE]
    steps = [step for step in steps if step.kind != _PIECE]
    operations, filters = [], dict[int, Tensor]()
    for step, layer in zip(steps, _layers(steps), strict=True):
        operations.append(Operation(step.call.name, layer, step.kind))
        if step.kind == "conv" and (weights := run.filters_of(step.call)) is not None:
            filters.setdefault(layer, weights)
    misshapen = [step.call.name for step in steps if not run.has_a_row_for_each_image(step.call)]
    return Survey(
        operations,
        filters,
        ends_in_sigmoid,
        unclear_layers=_about_a_formula(pieces[0]) if pieces else None,
        unclear_outputs=_about_an_output(misshapen[0]) if misshapen else None,
    )


def _about_a_formula(name: str) -> str:
    return (
        f"The model computes {name} between its modules, so its layers cannot be told apart. Put the formula into a "
        'module of its own. If it is in one, give that an attribute such as operation_kind = "activation" or "my_norm".'
    )


def _about_an_output(name: str) -> str:
    return (
        f"The operation {name} cannot be measured image by image: its output is not an array of floats "
        "with the batch's images along the first axis."
    )


def _without_logits(steps: list[_Step]) -> list[_Step]:
    """Less the last weights and what follows them, such as a softmax, unless they are a layer with an activation."""
    last = max((place for place, step in enumerate(steps) if step.kind in _WEIGHTED), default=0)
    after = {step.kind for step in steps[last + 1 :]}
    if not last or after & (set(ACTIVATIONS) - {"sigmoid"}):
        return steps
    return steps[:last] if _is_flat(steps[last].call) or (steps[last].kind == "linear" and not after) else steps


def _layers(steps: list[_Step]) -> list[int]:
    has_activations = any(step.kind in ACTIVATIONS for step in steps)
    layers, layer, is_complete, had_positions = [], 0, True, False
    for call, kind in steps:
        follows_global_pool = had_positions and _is_flat(call) and kind not in ("pool", *ACTIVATIONS)
        if (kind in _WEIGHTED and (is_complete or not has_activations)) or (follows_global_pool and layer):
            layer, is_complete = layer + 1, False
        is_complete = is_complete or kind in ACTIVATIONS
        had_positions = had_positions if kind == "pool" else not _is_flat(call)
        layers.append(max(layer, 1))
    return layers


def _is_flat(call: Call) -> bool:
    """Whether it gives one vector for each image, rather than maps or tokens."""
    return call.output is None or sum(size > 1 for size in call.output.shape[1:]) <= 1


class _Run:
    """The calls of one pass as a tree. A pass with one image fewer shows which of them work on the images."""

    def __init__(self, model: nn.Module, images: Tensor) -> None:
        self._images, self._shapes_with_fewer = len(images), dict[str, torch.Size]()
        self._inside: dict[Call, list[Call]] = {}
        by_depth = defaultdict[int, list[Call]](list)

        def note_shape(call: Call) -> None:
            if call.output is not None:
                self._shapes_with_fewer[call.name] = call.output.shape

        def add_to_tree(call: Call) -> None:
            self._inside[call] = by_depth.pop(call.depth + 1, [])
            by_depth[call.depth].append(call)

        watch(model, images[1:].clone(), note_shape, functions=True)
        watch(model, images.clone(), add_to_tree, functions=True)
        self.whole = by_depth[0][-1]

    def has_a_row_for_each_image(self, call: Call) -> bool:
        output = call.output
        if output is None or not output.is_floating_point() or output.dim() < 2 or len(output) != self._images:
            return False
        return self._shapes_with_fewer.get(call.name) == (self._images - 1, *output.shape[1:])

    def filters_of(self, call: Call) -> Tensor | None:
        """As they were applied: after any pruning, parametrization or standardisation."""
        if not isinstance(call.callee, nn.Module):
            is_conv2d = call.callee.__name__ == "conv2d"
            return (call.args[1] if call.args[1:] else call.kwargs["weight"]) if is_conv2d else None
        used = (weights for each in self._inside[call] if (weights := self.filters_of(each)) is not None)
        return next(used, call.callee.weight if isinstance(call.callee, nn.Conv2d) else None)

    def steps_of(self, call: Call) -> list[_Step]:
        module = call.callee
        if not isinstance(module, nn.Module):
            if not self._works_on_images(call):
                return []
            kind = kind_of_function(module) or (_PIECE if _bends_each_value(call) else None)
            return [_Step(call, kind)] if kind else []
        if kind := _stated_kind(module):
            return [_Step(call, kind)] if self._works_on_images(call) or call.output is None else []
        inner = self._steps_inside(call)
        if isinstance(module, nn.AdaptiveAvgPool2d) or not self._works_on_images(call):
            return inner
        for kind, types in _KINDS_OF_MODULES.items():
            if isinstance(module, types):  # a subclass may do more, as a batch norm that holds its activation does
                return [_Step(call, kind)] if {step.kind for step in inner} <= {kind, _PIECE} else inner
        return inner if call is self.whole else self._steps_of_unknown_module(call, inner)

    def _steps_inside(self, call: Call) -> list[_Step]:
        steps: list[_Step] = []
        for each in self._inside[call]:
            is_gating = steps and steps[-1].kind in ACTIVATIONS and _is_product_of_maps(each)
            steps += [_Step(each, _PIECE)] if is_gating and self._works_on_images(each) else self.steps_of(each)
        return steps

    def _steps_of_unknown_module(self, call: Call, inner: list[_Step]) -> list[_Step]:
        assert isinstance(call.callee, nn.Module) and call.output is not None
        kinds, name = {step.kind for step in inner}, type(call.callee).__name__.lower()
        parts = [each for each in self._inside[call] if isinstance(each.callee, nn.Module)]
        has_parameters = next(call.callee.parameters(), None) is not None
        is_a_chain = bool(inner) and inner[-1].call.output is call.output and _PIECE not in kinds
        # An activation of its own, such as `x * self.sigmoid(x)`.
        if not is_a_chain and kinds <= {*ACTIVATIONS, _PIECE} and _bends_each_value(call):
            return [_Step(call, name if name in ACTIVATIONS else "activation")]
        if any(map(self._works_on_images, parts)):
            return inner
        given = next(iter(_inputs(call)), call.output)
        activates = not kinds.isdisjoint(ACTIVATIONS)
        applies_weights = not kinds.isdisjoint(_WEIGHTED) and has_parameters
        if call.output.numel() != given.numel() and not activates and not applies_weights:
            if call.output.numel() < given.numel():
                return [_Step(call, "pool")]
            if not is_a_chain and not has_parameters:  # padding or upsampling
                return []
        if is_a_chain:
            return inner if inner[1:] else [_Step(call, name if name in ACTIVATIONS else inner[0].kind)]
        if not inner and _only_rearranges(call):
            return []
        # A formula of its own, such as a normalization. The convolutions and pools in that are no layers.
        return [*([] if _PIECE in kinds and not activates else inner), _Step(call, name)]

    def _works_on_images(self, call: Call) -> bool:
        """Unlike what works on weights or on positions alone, whose output does not grow with the batch."""
        return call.output is not None and call.output.shape != self._shapes_with_fewer.get(call.name)


def _stated_kind(module: nn.Module) -> str | None:
    is_divisive = any(kind.__name__ == "DivisiveNorm" for kind in type(module).__mro__)
    return getattr(module, "operation_kind", "divisive" if is_divisive else None)


def _inputs(call: Call) -> list[Tensor]:
    arguments = (*call.args, *call.kwargs.values())
    return [each for each in arguments if isinstance(each, Tensor) and each.is_floating_point()]


def _inputs_like_output(call: Call) -> list[Tensor]:
    return [each for each in _inputs(call) if call.output is not None and each.shape == call.output.shape]


def _is_product_of_maps(call: Call) -> bool:
    is_product = getattr(call.callee, "__name__", "").strip("_") in ("mul", "imul", "multiply")
    return is_product and len(_inputs_like_output(call)) == 2 and not _is_flat(call)


def _bends_each_value(call: Call) -> bool:
    """Whether it applies a nonlinear function to each value of an input, and to that value alone."""
    for given in _inputs_like_output(call):
        first, second, coin = (_noise_like(given, seed) for seed in range(3))
        second, chosen = 4 * second + 1, coin > 0
        tried = [first, second, torch.where(chosen, first, second), (first + second) / 2]
        of_first, of_second, of_mixture, of_mean = (_output_with(call, given, each) for each in tried)
        # The second tolerance is wide, since rounding to a narrower type is no activation.
        is_local = _are_close(of_mixture, torch.where(chosen, of_first, of_second), 1e-5)
        if is_local and not _are_close(of_mean, (of_first + of_second) / 2, 1e-2):
            return True
    return False


def _only_rearranges(call: Call) -> bool:
    if not (inputs := _inputs(call)):
        return False
    values = _noise_like(inputs[0], 0)
    return torch.equal(_output_with(call, inputs[0], values).flatten().sort().values, values.flatten().sort().values)


def _noise_like(given: Tensor, seed: int) -> Tensor:
    noise = torch.randn(given.shape, generator=torch.Generator().manual_seed(seed), device="cpu")
    return torch.empty_like(given).copy_(noise)  # in the same layout, which a `view` may rely on


def _output_with(call: Call, given: Tensor, values: Tensor) -> Tensor:
    """What the call gives with other values in place of one input."""
    values = values.clone()  # it may work in place

    def swapped(argument: Any) -> Any:
        return values if argument is given else argument

    function = call.callee.forward if isinstance(call.callee, nn.Module) else call.callee
    keywords = {key: swapped(each) for key, each in call.kwargs.items()}
    output = first_tensor(function(*map(swapped, call.args), **keywords))
    assert output is not None
    return output.to(values.dtype, copy=True)


def _are_close(one: Tensor, other: Tensor, share_of_largest: float) -> bool:
    one, other = one.nan_to_num(0, 0, 0), other.nan_to_num(0, 0, 0)
    return bool(((one - other).abs() <= share_of_largest * other.abs().max()).all())
