"""Figures 6 and 17 to 19: the sparsity after every operation, and how often units are active."""

import math
from pathlib import Path

import pandas as pd

from divnorm.errors import UserError
from divnorm.figures.curves import band, mean_and_error, mean_over_seeds, slanted_height, slanted_names
from divnorm.figures.operation_axis import OperationAxis
from divnorm.figures.sheet import NARROW_BELOW, Sheet, blank, label_edges
from divnorm.results.notes import counted
from divnorm.results.reader import Results
from divnorm.spec.families import by_family

SIGNED = {"abs": "count by their magnitude", "shift": "are shifted by their minimum"}
OPERATION = ["operation", "layer", "kind"]


def by_operation(results: Results, stem: Path) -> None:
    """The Gini index, or any other measurement that has a number for each operation."""
    ((name, measurement),) = results.inputs.measurements.items()
    if (table := results.measured(name)).empty:
        blank(results, stem, f"The measurement {name} has no numbers for these runs.")
        return
    if name == "gini":
        numbers, note = mean_over_seeds(results, table, ["model", *OPERATION], "gini", "images")
        label, images = "Gini index\n(1 is sparsest)", counted(table.images.max(), "validation image")
        about = f"Over a layer's units, for each of {images}; signed outputs {SIGNED[measurement.settings['signed']]}."
    else:
        column = measurement.summary.value[0] if measurement.summary else name
        values = _own_values(table, name, column)
        numbers, note = mean_over_seeds(results, values, ["model", *OPERATION], "value", "a run's rows")
        numbers, label = numbers.assign(measurement=name), name.replace("_", " ").capitalize()
        about = f"The column {column} of the measurement {name}, which no claim uses."
        if missing := int(values.value.isna().sum()):
            about += f" Left out, without a finite value: {counted(missing, 'row')}."
    _by_family(results, numbers, label).save(stem, numbers, [note, about])


def _own_values(table: pd.DataFrame, name: str, column: str) -> pd.DataFrame:
    if lacking := [each for each in OPERATION if each not in table]:
        raise UserError(
            f"Figure 6 needs the column {lacking[0]!r} in the measurement {name}. Give each row the `operation`, "
            "`layer` and `kind` of one of `checkpoint.operations`."
        )
    if column not in table or not pd.api.types.is_numeric_dtype(table[column]):
        raise UserError(f"The measurement {name} has no column {column!r} of numbers. Name its column in `value`.")
    values = table[column].astype(float)
    return table[["model", "seed", *OPERATION]].assign(value=values.where(values.abs() < math.inf))


def _by_family(results: Results, numbers: pd.DataFrame, label: str) -> Sheet:
    """A panel for each family of models, and one that magnifies the last operation of all models."""
    families = {
        title: models for title, models in by_family(results.traits).items() if numbers.model.isin(models).any()
    }
    ends = numbers.groupby("model", sort=False).tail(1)
    height = (
        1.3 + (1.45 if results.inputs.style.width < NARROW_BELOW else 2.0) * len(families) + slanted_height(ends.model)
    )
    sheet = Sheet(results, "Sparsity after each operation", height=height)
    *panels, last = sheet.panels(len(families) + 1, 1, height_ratios=[1] * len(families) + [0.75])[:, 0]
    for axes, (family, models) in zip(panels, families.items(), strict=True):
        rows = numbers[numbers.model.isin(models)]
        axis = OperationAxis(rows)
        for model, curve in rows.groupby("model", sort=False):
            axis.plot(axes, model, curve, sheet.styles[model])
        axis.decorate(axes)
        axes.set_title(family, pad=11)
        axes.set_ylabel(label)
        if axes is not panels[0]:
            axes.sharey(panels[0])
    axes.set_xlabel(f"Operation, in layers 1 to {rows.layer.max()}")
    for x, end in enumerate(ends.to_dict("records")):
        last.errorbar(x, end["mean"], end["sem"], fmt="o", markersize=4, color=sheet.styles[end["model"]]["color"])
    slanted_names(last, dict(enumerate(ends.model)))
    title = "Last ReLU" if set(ends.kind) == {"relu"} else "Last operation"
    last.set(title=title, ylabel=label, xlim=(-0.7, len(ends) - 0.3), axisbelow=True)
    last.margins(y=0.12)
    last.grid(axis="x", color="0.92", linewidth=0.6)
    sheet.figure.align_ylabels()
    sheet.legend(*OperationAxis.legend_entries())
    return sheet


def activity(results: Results, stem: Path) -> None:
    table = results.measured("activity").assign(percent=lambda rows: 100 * rows.share)
    numbers = mean_and_error(table, ["model", "layer", "operation", "low", "high"], "percent")
    numbers = numbers.merge(table.groupby(["model", "layer"], as_index=False).layer_mean.mean())

    sheet = Sheet(results, "Probability that a unit is active", height=1.9)
    panels, spare = sheet.grid(numbers.layer.nunique(), 4)
    for axes, (layer, rows) in zip(panels, numbers.groupby("layer"), strict=True):
        for model, curve in rows.groupby("model", sort=False):
            band(axes, (curve.low + curve.high) / 2, curve, label=model, **sheet.styles[model])
            mark = {"color": sheet.styles[model]["color"], "transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(curve.layer_mean.iloc[0], 0.98, "v", markersize=4, **mark)
        axes.set(
            title=f"Layer {layer}{' (linear)' if rows.operation.str.startswith('hidden').all() else ''}",
            xlim=(0, 1),
            ylim=(0, None),
            xticks=[0, 0.5, 1],
        )
    label_edges(panels, "Share of images", "Units (%)")
    sheet.legend(inside=spare)
    notes = [
        f"The share of {counted(table.images.max(), 'validation image')} on which a unit is above zero after its "
        f"layer's ReLU and normalizations, in {table.low.nunique()} bins. Triangles mark the means.",
        "Means over the runs that learned; bands are standard errors, where there are several.",
    ]
    sheet.save(stem, numbers, notes)
