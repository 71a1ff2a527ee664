"""Figures 5 and 13 to 16: capacity and geometry of the class manifolds."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from divnorm.figures.curves import band, mean_over_seeds
from divnorm.figures.operation_axis import OperationAxis
from divnorm.figures.sheet import Sheet
from divnorm.figures.style import REFERENCE
from divnorm.results.notes import counted, disjoint_samples
from divnorm.results.reader import Results

MEASURES = {
    "capacity": "Capacity\n(classes per feature)",
    "radius": "Radius\n(centre lengths)",
    "dimension": "Dimension",
    "correlation": "Centre correlation\n(mean |cosine|)",
}
LARGE_GAP = 1.3
BOUND: dict[str, Any] = {"marker": "v", "markerfacecolor": "none", "markersize": 4, "linestyle": ""}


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
    return mean_over_seeds(results, long, ["measure", *by], "value", "samples of images")


def against_simulation(results: Results, stem: Path) -> None:
    theory, simulated = results.measured("manifolds_relu"), results.measured("manifolds_simulated")
    # Averaging only the samples that gave a value would overstate the capacity. One bound makes the mean a bound.
    bounded = simulated.upper_bound.notna().groupby([simulated.model, simulated.layer]).transform("any")
    simulated = simulated.assign(capacity=simulated.capacity.fillna(simulated.upper_bound), upper_bound=bounded)
    table = pd.concat([theory.assign(method="mean field", upper_bound=False), simulated.assign(method="simulation")])
    numbers, note = mean_over_seeds(
        results, table, ["method", "model", "layer", "upper_bound"], "capacity", "samples of images"
    )
    numbers.loc[numbers.upper_bound, "sem"] = float("nan")

    sheet = Sheet(results, "Capacity by mean-field theory and by simulation (classes per feature)", height=2.5)
    (scatter, left, right), _ = sheet.grid(3, 3, narrow=1, sharey=True)
    for model, rows in numbers.groupby("model", sort=False):
        style, colour = sheet.styles[model], sheet.styles[model]["color"]
        x, y = (rows[rows.method == method].set_index("layer") for method in ("mean field", "simulation"))
        exact, bound = y.assign(mean=y["mean"].mask(y.upper_bound)), y["mean"].where(y.upper_bound)
        scatter.errorbar(
            x["mean"],
            exact["mean"],
            y["sem"].fillna(0),
            x["sem"].fillna(0),
            "o",
            color=colour,
            elinewidth=0.6,
        )
        scatter.plot(x["mean"], bound, color=colour, **BOUND)
        band(left, x.index, x, label=model, **style)
        band(right, y.index, exact, **style)
        right.plot(y.index, bound, color=colour, **BOUND)
    top = 1.08 * (numbers["mean"] + numbers["sem"].fillna(0)).max() if numbers["mean"].notna().any() else 1
    scatter.axline((0, 0), slope=1, color="black", linewidth=0.6, zorder=0)
    scatter.set(xlabel="Mean-field capacity", ylabel="Simulated capacity", xlim=(0, top), ylim=(0, top))
    for axes, title in ((left, "Mean field"), (right, "Simulation")):
        axes.set(title=title, xlabel="ReLU", ylabel="Capacity", xticks=range(1, 8))
    sheet.legend(*([Line2D([], [], color="0.4", label="upper bound", **BOUND)] if bounded.any() else []))
    trials = results.inputs.measurements["manifolds_simulated"].settings["trials"]
    about = f"{trials} dichotomies at each number of features. The line marks equality."
    means = numbers[~numbers.upper_bound].pivot(index=["model", "layer"], columns="method", values="mean")
    if means.shape[1] == 2 and (gap := (means["mean field"] / means["simulation"]).max()) > LARGE_GAP:
        about += (
            f" Theory gives up to {gap:.1f} times the simulated capacity. It assumes many classes, whose axes are "
            "unrelated to the centres and to each other; the simulation does not."
        )
    sheet.save(stem, numbers, [note, *manifold_notes(results, table), about])


def manifold_notes(results: Results, table: pd.DataFrame) -> list[str]:
    settings, classes = results.inputs.measurements["manifolds_relu"].settings, table.classes.max()
    choice = f"{classes} {settings['choice'].replace('-', ' ')} classes"
    if classes == len(next(iter(results.records.values())).data.classes):
        choice = f"All {classes} classes"
    notes = [
        f"{choice}, {counted(settings['samples'], 'sample')} of {settings['images']} training images each, "
        f"at most {settings['dimensions']:,} features, margin {settings['kappa']:g}."
    ]
    if (disjoint := disjoint_samples(results)) < settings["samples"]:
        notes.append(f"Images repeat after {counted(disjoint, 'sample')}, so errors over samples are too small.")
    if table["rank"].notna().any():
        notes.append(f"Shared directions removed from the centres: {table['rank'].min():g} to {table['rank'].max():g}.")
    for model, rows in table[table.problem.notna()].groupby("model", sort=False):
        where = ", ".join(rows.operation.unique())
        notes.append(f"{model}: {counted(len(rows), 'value')} left out, at {where} ({rows.problem.iloc[0]}).")
    return notes
