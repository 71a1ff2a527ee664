"""Figures 5 and 13 to 15: mean-field capacity and geometry of the class manifolds."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from divnorm.figures.curves import band, summarise
from divnorm.figures.manifold_notes import manifold_notes
from divnorm.figures.operation_axis import OperationAxis
from divnorm.figures.sheet import Sheet
from divnorm.figures.style import REFERENCE
from divnorm.results.reader import Results

MEASURES = {
    "capacity": "Capacity\n(classes per feature)",
    "radius": "Radius\n(centre lengths)",
    "dimension": "Dimension",
    "correlation": "Centre correlation\n(mean |cosine|)",
}


def at_relus(results: Results, stem: Path) -> None:
    table = results.measured("manifolds_relu")
    numbers, note = _summary(results, table)
    sheet = Sheet(results, "Class manifolds at each ReLU", height=4.4)
    for axes, (measure, label) in zip(sheet.panels(2, 2).flat, MEASURES.items(), strict=True):
        for model, curve in numbers[numbers.measure == measure].groupby("model", sort=False):
            band(axes, curve.layer, curve, label=model, **sheet.styles[model])
        _mark_floor(axes, measure, table)
        axes.axvline(5.5, color="0.8", linewidth=0.6, zorder=0)
        axes.set(xlabel="ReLU (6 and 7 follow linear layers)", ylabel=label, xticks=range(1, 8))
    sheet.legend()
    sheet.save(stem, numbers, [note, *manifold_notes(results, table)])


def by_operation(results: Results, stem: Path) -> None:
    table = pd.concat([results.measured("manifolds_relu"), results.measured("manifolds_other")])
    table = table[~table.kind.isin(["pool", "linear"])].sort_values("position", kind="stable")
    numbers, note = _summary(results, table)
    axis = OperationAxis(numbers)
    sheet = Sheet(results, "Class manifolds after each convolution, ReLU and normalization", height=7.4)
    for axes, (measure, label) in zip(sheet.panels(4, 1).flat, MEASURES.items(), strict=True):
        for model, curve in numbers[numbers.measure == measure].groupby("model", sort=False):
            axis.plot(axes, model, curve, sheet.styles[model])
        _mark_floor(axes, measure, table)
        axis.decorate(axes, labels=measure == "correlation")
        axes.set_ylabel(label)
    axes.set_xlabel(f"Operation, in layers 1 to {numbers.layer.max()}")
    sheet.figure.align_ylabels()
    sheet.legend(*axis.legend_entries())
    sheet.save(stem, numbers, [note, *manifold_notes(results, table)])


def _mark_floor(axes: Axes, measure: str, table: pd.DataFrame) -> None:
    """Classes of M points without any structure have a capacity of 2/M."""
    if measure == "capacity":
        axes.axhline(2 / table.images.max(), label="no structure, 2/M", **REFERENCE)


def _summary(results: Results, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    by = ["model", "operation", "layer", "kind"]
    long = table.melt([*by, "seed"], list(MEASURES), var_name="measure")
    return summarise(results, long, ["measure", *by], "value", "samples of images")
