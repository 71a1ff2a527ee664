"""An axis of operations, shared by models that do not all have the same ones."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from divnorm.figures.curves import band

_PLAIN_KINDS = ("conv", "relu", "pool", "linear")
_MARKERS = {"divisive": "^", "other": "s"}


class OperationAxis:
    def __init__(self, numbers: pd.DataFrame) -> None:
        """`numbers` has each model's `operation`, `layer` and `kind`, in the order in which they run."""
        steps = {
            model: list(zip(rows.layer, rows.kind, strict=True))
            for model, rows in numbers.drop_duplicates(["model", "operation"]).groupby("model", sort=False)
        }
        self.slots = merged(list(steps.values()))
        self.positions = {model: positions_in(self.slots, own) for model, own in steps.items()}

    def plot(self, axes: Axes, model: str, curve: pd.DataFrame, style: Mapping[str, Any]) -> None:
        """A model's line, with a mark on each normalization. It stays level across the operations that it lacks."""
        own = np.array(self.positions[model])
        slots = np.arange(own[0], len(self.slots))
        latest = curve.iloc[np.searchsorted(own, slots, side="right") - 1]
        x, is_plain = slots + [self._aside(model, slot) for slot in slots], curve.kind.isin(_PLAIN_KINDS).to_numpy()
        thin = {"linewidth": 0.8 * mpl.rcParams["lines.linewidth"], **style}
        band(axes, x, latest, label=model, marker=".", markevery=list(own[is_plain] - own[0]), **thin)
        is_divisive = (curve.kind == "divisive").to_numpy()
        for name, marked in (("divisive", is_divisive), ("other", ~is_plain & ~is_divisive)):
            look = {"color": style["color"], "markersize": self._mark_size(axes), "markeredgewidth": 0, "zorder": 3}
            axes.plot(x[own[marked] - own[0]], curve["mean"][marked], _MARKERS[name], **look)

    def _marked_at(self, slot: int) -> list[str]:
        is_marked = self.slots[slot][1] not in _PLAIN_KINDS
        return [model for model, own in self.positions.items() if is_marked and slot in own]

    @cached_property
    def _spacing(self) -> float:
        """Between the marks of one operation, which stand side by side so that none hides another."""
        return 1 / max(3, *(len(self._marked_at(slot)) for slot in range(len(self.slots))))

    def _aside(self, model: str, slot: int) -> float:
        models = self._marked_at(slot)
        return self._spacing * (models.index(model) - (len(models) - 1) / 2) if model in models else 0

    def _mark_size(self, axes: Axes) -> float:
        """In points. The panel has about 70% of a wide sheet, and all but the labels of a narrow one."""
        width = axes.figure.bbox.width / axes.figure.dpi
        return float(np.clip(72 * min(width - 0.5, 0.7 * max(width, 4)) / len(self.slots) * self._spacing, 2, 4.5))

    def decorate(self, axes: Axes, *, labels: bool = True) -> None:
        names = [kind.replace("relu", "ReLU")[-10:] for _, kind in self.slots]
        size = min(6.5, 50 * axes.figure.bbox.width / axes.figure.dpi / len(names) + 0.2)
        axes.set_xticks(range(len(names)), names if labels else [], rotation=90, fontsize=size)
        axes.set_xlim(-0.5, len(names) - 0.5)
        layers = {
            layer: [x for x, _ in slots] for layer, slots in groupby(enumerate(self.slots), lambda slot: slot[1][0])
        }
        for layer, xs in layers.items():
            if layer % 2 == 0:
                axes.axvspan(xs[0] - 0.5, xs[-1] + 0.5, color="0.94", zorder=0, linewidth=0)
            axes.text(
                float(np.mean(xs)),
                1.01,
                layer,
                transform=axes.get_xaxis_transform(),
                ha="center",
                va="bottom",
                fontsize=6.5,
                color="0.35",
            )

    @staticmethod
    def legend_entries() -> list[Line2D]:
        labels = {"divisive": "divisive step", "other": "other norm"}
        return [
            Line2D([], [], color="0.4", linestyle="", marker=_MARKERS[kind], markersize=4, label=label)
            for kind, label in labels.items()
        ]


def merged(sequences: Sequence[Sequence[Any]]) -> list[Any]:
    """A sequence that holds each of these in its own order.

    >>> "".join(merged(["crp", "crbp", "crdbp", "crbdp"]))
    'crdbdp'
    """
    slots: list[Any] = []
    for sequence in sorted(sequences, key=len, reverse=True):
        at = 0
        for step in sequence:
            if step not in slots[at:]:
                slots.insert(at, step)
            at = slots.index(step, at) + 1
    return slots


def positions_in(slots: list[Any], sequence: Sequence[Any]) -> list[int]:
    positions: list[int] = []
    for step in sequence:
        positions.append(slots.index(step, positions[-1] + 1 if positions else 0))
    return positions
