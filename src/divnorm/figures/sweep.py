"""Figures 7 to 12: the sweep over the initial λ and k."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from divnorm.figures.curves import band, mean_and_error, whole_numbers
from divnorm.figures.sheet import Sheet, blank
from divnorm.nn.architecture import BLOCKS
from divnorm.results.reader import Results

CELL = ["model", "initial_lam", "initial_k"]
SYMBOLS = {"lam": "λ / λ₀", "alpha": "α", "beta": "β", "k": "k / k₀"}
# On one axis with all their initial values, even a halving of the smallest would not show.
SWEPT = ("lam", "k")
# The paper's, for its values; other values take what is left.
COLOURS = {1.0: "#d62728", 2.0: "#ff9f1c", 5.0: "#1f77b4", 10.0: "#7b2d9b"}
DASHES = {0.1: "-", 0.5: "--", 1.0: "-.", 10.0: ":"}
SPARE_COLOURS = ["#2ca02c", "#8c564b", "#e377c2", "#17becf", "#bcbd22", "#7f7f7f"]
SPARE_DASHES = [(0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (3, 3))]
NOTE = "Means over the runs that learned; bands are standard errors."
LEAST_RANGE = (0.9, 1.1)  # of λ and k over their initial values, so that rounding does not look like movement


class Cells:
    def __init__(self, results: Results) -> None:
        rows = []
        for run in results.inputs.runs:
            record = results.records[run.id]
            if blocks := record.settings.network.divisive:
                rows.append((run.id, run.model, blocks[0]["lam"], blocks[0]["k"], record.status))
        self.runs = pd.DataFrame(rows, columns=["run", *CELL, "status"])
        self.history = results.histories().merge(self.runs, on=["run", "model"])
        self.colours = _assign(self.runs.initial_lam, COLOURS, SPARE_COLOURS)
        self.dashes = _assign(self.runs.initial_k, DASHES, SPARE_DASHES)

    def plot(self, axes: Any, numbers: pd.DataFrame, **style: Any) -> None:
        for (_, lam, k), curve in numbers.groupby(CELL):
            band(
                axes,
                curve.epoch,
                curve,
                color=self.colours[lam],
                linestyle=self.dashes[k],
                marker="o" if len(curve) == 1 else None,
                **style,
            )

    def legend_entries(self) -> Iterator[Line2D]:
        yield from (Line2D([], [], color=colour, label=f"λ₀ = {lam:g}") for lam, colour in self.colours.items())
        yield from (
            Line2D([], [], color="0.3", linestyle=dashes, label=f"k₀ = {k:g}") for k, dashes in self.dashes.items()
        )

    def notes(self) -> list[str]:
        lost = self.runs[self.runs.status != "learned"].groupby([*CELL[1:], "status"]).size()
        return [
            NOTE if self.runs.groupby(CELL).size().max() > 1 else "One run of each cell.",
            *(
                f"λ₀ = {lam:g}, k₀ = {k:g}: {count} {status.replace('_', ' ')}."
                for (lam, k, status), count in lost.items()
            ),
        ]


def accuracy(results: Results, stem: Path) -> None:
    cells = Cells(results)
    if cells.history.empty:
        reason = "No run of this figure's sweep learned." if len(cells.runs) else "The study does not sweep this model."
        blank(results, stem, reason)
        return
    numbers = mean_and_error(cells.history.query("epoch > 0"), [*CELL, "epoch"], "validation_accuracy")
    sheet = Sheet(results, f"{', '.join(cells.runs.model.unique())}: accuracy by initial λ and k", height=3.2)
    axes = sheet.panels(1, 1)[0, 0]
    cells.plot(axes, numbers)
    others = results.histories().query("epoch > 0")
    base = mean_and_error(others[~others.run.isin(cells.runs.run)], ["model", "epoch"], "validation_accuracy")
    for model, curve in base.groupby("model"):
        band(axes, curve.epoch, curve, color="black", marker=None, label=model)
    axes.set(xlabel="Epoch", ylabel="Validation top-1 accuracy (%)")
    whole_numbers(axes)
    sheet.legend(*cells.legend_entries())
    about = (
        ["The base model is the mean of its seeds, with a band of one standard error."] if (base.n > 1).any() else []
    )
    sheet.save(stem, pd.concat([numbers, base]), [*cells.notes(), *about])


def parameters(results: Results, stem: Path) -> None:
    cells = Cells(results)
    sheet = Sheet(results, f"{', '.join(results.traits)}: the learned parameters, by initial λ and k", height=5.2)
    drawn = []
    for row, (name, symbol) in zip(sheet.panels(4, 5, sharex=True, sharey="row"), SYMBOLS.items(), strict=True):
        for axes, block in zip(row, BLOCKS, strict=True):
            numbers = mean_and_error(cells.history, [*CELL, "epoch"], f"block{block}_{name}")
            unit = numbers.groupby(CELL)["mean"].transform("first") if name in SWEPT else 1.0
            drawn.append(numbers.assign(layer=block, parameter=name, divided_by=unit))
            scaled = numbers.assign(mean=numbers["mean"] / unit, sem=numbers["sem"] / unit)
            cells.plot(axes, scaled, linewidth=0.9)
            axes.set(title=f"Layer {block}" if name == "lam" else "", xlabel="Epoch", ylabel=symbol)
            axes.ticklabel_format(axis="y", useOffset=False)
            whole_numbers(axes, 2 if sheet.is_narrow else 4)
            axes.label_outer()
        if name in SWEPT:
            low, high = row[0].get_ylim()
            row[0].set_ylim(min(low, LEAST_RANGE[0]), max(high, LEAST_RANGE[1]))
    sheet.legend(*cells.legend_entries())
    sheet.save(stem, pd.concat(drawn), [*cells.notes(), "Values as the layer uses them, after its lower bounds."])


def _assign(values: pd.Series, usual: dict[float, Any], spare: list[Any]) -> dict[float, Any]:
    free = cycle([look for value, look in usual.items() if value not in set(values)] + spare)
    return {value: usual.get(value) or next(free) for value in sorted(set(values))}
