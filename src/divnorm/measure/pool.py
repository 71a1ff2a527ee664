"""How large the pool term S of each divisive layer is. Where S is far below 1, the layer only squares and scales."""

from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from divnorm.analysis.histogram import FineHistogram
from divnorm.errors import UserError
from divnorm.measure.network import BATCH_SIZE, MeasuredNetwork
from divnorm.nn.divisive import DivisiveNorm
from divnorm.tracing.layers import Operation

COLUMNS = ["layer", "operation", "median", "share_dividing"]


def measure(checkpoint: MeasuredNetwork, *, images: int) -> pd.DataFrame:
    """A row for each call of a DivisiveNorm, so none for a model without one."""
    layers = {path: each for path, each in checkpoint.loaded.named_modules() if isinstance(each, DivisiveNorm)}
    if not layers:
        return pd.DataFrame(columns=COLUMNS)
    histograms = _histograms(checkpoint, layers, images)
    calls, rows = Counter(path for path, _ in histograms), []
    for (path, call), histogram in histograms.items():
        name = f"{path}#{call + 1}" if call else path
        if not histogram.is_finite():
            raise UserError(f"The pool term of {name} is not finite for some images.")
        around = _operations_around(path, checkpoint.operations)
        layer = around[call * len(around) // calls[path]].layer
        rows.append((layer, name, histogram.median(), histogram.share_above_one()))
    return pd.DataFrame(rows, columns=COLUMNS)


def _histograms(
    checkpoint: MeasuredNetwork, layers: dict[str, DivisiveNorm], images: int
) -> dict[tuple[str, int], FineHistogram]:
    """By each layer's path and the number of its call, from 0."""
    histograms: dict[tuple[str, int], FineHistogram] = {}
    calls: Counter[str] = Counter()

    def count(path: str, layer: DivisiveNorm, args: tuple[Any, ...], kwargs: dict[str, Any], output: Tensor) -> None:
        if (key := (path, calls[path])) not in histograms:
            histograms[key] = FineHistogram(checkpoint.device)
        histograms[key].add(layer.pool_term(*args, **kwargs), counted=output != 0)
        calls[path] += 1

    model, data = checkpoint.model, checkpoint.data("validation")  # either may run the model, so before the hooks
    with ExitStack() as hooks, torch.no_grad():
        for path, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(count, path), with_kwargs=True))
        for batch, _labels in data.standardised(BATCH_SIZE, images):
            calls.clear()
            model(batch)
    return histograms


def _operations_around(path: str, operations: list[Operation]) -> list[Operation]:
    """The calls of this module, or of a user's normalization that holds it."""
    around = [step for step in operations if f"{path}.".startswith(f"{step.operation.partition('#')[0]}.")]
    if not around:
        raise UserError(f"The divisive layer {path} belongs to none of the model's layers: it acts on the logits.")
    return around
