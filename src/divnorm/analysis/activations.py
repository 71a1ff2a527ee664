"""Recording what each operation of a network puts out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import torch
from torch import Tensor, nn


class _HaveAll(Exception):
    """Ends a forward pass early."""


def record_activations(
    model: nn.Module, batches: Iterable[Tensor], *, operations: Sequence[str] | None = None
) -> Iterator[dict[str, Tensor]]:
    """For each batch, a copy of each operation's output, in the order they ran, in evaluation mode.

    An operation is one call of a module, named by its path. Later calls of the same module get `#2`, `#3` and so
    on. By default all modules without children are recorded, if they return a tensor. The model is left as it was.
    A tensor in place of `batches` is one batch.

    >>> model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(inplace=True))
    >>> list(next(record_activations(model, [torch.ones(4, 2)])))
    ['0', '1']
    """
    modules = dict(model.named_modules())
    if operations is None:
        modules = {path: module for path, module in modules.items() if next(module.children(), None) is None}
    operations = [operations] if isinstance(operations, str) else operations
    for batch in [batches] if isinstance(batches, Tensor) else batches:
        yield _one_pass(model, batch, modules, operations)


def calls_of(model: nn.Module, batch: Tensor, modules: dict[str, nn.Module]) -> list[str]:
    """The operations of these modules that put out something for each image."""
    outputs = _one_pass(model, batch, modules, None)
    return [name for name, output in outputs.items() if output.dim() > 1 and len(output) == len(batch)]


def _one_pass(
    model: nn.Module, batch: Tensor, modules: dict[str, nn.Module], wanted: Sequence[str] | None
) -> dict[str, Tensor]:
    outputs: dict[str, Tensor] = {}
    calls: Counter[str] = Counter()

    def keep(path: str, _module: nn.Module, _inputs: object, output: object) -> None:
        calls[path] += 1
        name = path if calls[path] == 1 else f"{path}#{calls[path]}"
        if isinstance(output, Tensor) and (wanted is None or name in wanted):
            # A copy, since the next operation may work in place.
            outputs[name] = output.clone(memory_format=torch.contiguous_format)
            if wanted is not None and outputs.keys() == set(wanted):
                raise _HaveAll

    with ExitStack() as undo, torch.no_grad(), suppress(_HaveAll):
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        for path, module in modules.items():
            undo.enter_context(module.register_forward_hook(partial(keep, path)))
        model.eval()(batch)
    if missing := [name for name in wanted or () if name not in outputs]:
        raise ValueError(f"The model ran no operation named {missing[0]!r}. It ran: {', '.join(calls)}.")
    return outputs
