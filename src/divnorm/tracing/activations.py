"""Watching the calls that a network makes, and recording what they put out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from divnorm.tracing.borrowing import borrowed
from divnorm.tracing.layers import kind_of_function


@dataclass(eq=False)
class Call:
    """One call of a module or of one of torch's functions."""

    name: str
    callee: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Tensor | None  # the first, if there are several
    caller: nn.Module | None
    depth: int  # how many calls of modules it lies within


class _HaveAll(Exception):
    """Ends a forward pass early."""


def record_activations(
    model: nn.Module, batches: Iterable[Tensor], *, operations: Sequence[str] | None = None
) -> Iterator[dict[str, Tensor]]:
    """For each batch, a copy of each operation's output, in the order they ran, in evaluation mode.

    An operation is one call of a module, named by its path, or of a function, named as in `block1.relu()`. Later calls
    get `#2`, `#3` and so on. Of several outputs, the first is taken. By default all modules without children are
    recorded, and the convolutions, activations, normalizations and pools that the others call as functions. The model
    is left as it was. A tensor in place of `batches` is one batch.

    >>> model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(inplace=True))
    >>> list(next(record_activations(model, [torch.ones(4, 2)])))
    ['0', '1']
    """
    operations = [operations] if isinstance(operations, str) else operations
    for batch in [batches] if isinstance(batches, Tensor) else batches:
        yield _record(model, batch, operations)


def _record(model: nn.Module, batch: Tensor, wanted: Sequence[str] | None) -> dict[str, Tensor]:
    outputs: dict[str, Tensor] = {}
    usual: list[str] = []

    def keep(call: Call) -> None:
        if call.output is None:
            return
        if is_usual := _is_recorded_by_default(call):
            usual.append(call.name)
        if is_usual if wanted is None else call.name in wanted:
            # A copy, since the next operation may work in place.
            outputs[call.name] = call.output.detach().clone(memory_format=torch.contiguous_format)
            if wanted is not None and outputs.keys() == set(wanted):
                raise _HaveAll

    with suppress(_HaveAll):
        watch(model, batch, keep, functions=wanted is None or any("()" in name for name in wanted))
    if missing := [name for name in wanted or () if name not in outputs]:
        raise ValueError(f"The model ran no operation named {missing[0]!r}. It ran: {', '.join(usual)}.")
    return outputs


def _is_recorded_by_default(call: Call) -> bool:
    if isinstance(call.callee, nn.Module):
        return not _has_children(call.callee)
    return _has_children(call.caller) and kind_of_function(call.callee) is not None


def _has_children(module: nn.Module | None) -> bool:
    return module is not None and next(module.children(), None) is not None


def watch(model: nn.Module, batch: Tensor, ended: Callable[[Call], None], *, functions: bool) -> None:
    """Run the model once, and tell `ended` of each call as it returns. The model is left as it was."""
    watcher = _Watcher(ended)
    with borrowed(model, share_parameters=True), torch.no_grad():
        for path, module in model.named_modules():
            module.register_forward_pre_hook(partial(watcher.enter, path), prepend=True)
            module.register_forward_hook(watcher.leave, with_kwargs=True)
        with watcher if functions else nullcontext():
            model(batch)


class _Watcher(TorchFunctionMode):
    def __init__(self, ended: Callable[[Call], None]) -> None:
        super().__init__()
        self._ended, self._is_reporting = ended, False
        self._running: list[tuple[str, nn.Module]] = []
        self._counts: Counter[str] = Counter()

    def enter(self, path: str, module: nn.Module, _args: object) -> None:
        self._running.append((path, module))

    def leave(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: object) -> None:
        path, _ = self._running.pop()
        self._report(path, module, args, kwargs, output)

    def __torch_function__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        if self._running and not self._is_reporting and isinstance(output, Tensor):
            name = f"{self._running[-1][0]}.{func.__name__.strip('_')}()".removeprefix(".")
            self._report(name, func, args, kwargs or {}, output)
        return output

    def _report(self, name: str, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: object) -> None:
        self._counts[name] += 1
        name = name if self._counts[name] == 1 else f"{name}#{self._counts[name]}"
        caller = self._running[-1][1] if self._running else None
        self._is_reporting = True  # what `ended` computes is no part of the model
        self._ended(Call(name, callee, args, kwargs, first_tensor(output), caller, len(self._running)))
        self._is_reporting = False


def first_tensor(output: object) -> Tensor | None:
    output = list(output.values()) if isinstance(output, Mapping) else output
    values = output if isinstance(output, tuple | list) else [output]
    return next((value for value in values if isinstance(value, Tensor)), None)
