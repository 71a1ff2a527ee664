"""Beyond the paper: contrast response, summation and masking, layer by layer."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from divnorm.analysis.contrast_response import RATIOS, SLOPES, by_contrast
from divnorm.analysis.gratings import CONTRASTS, wave
from divnorm.figures.curves import band, mean_and_error
from divnorm.figures.sheet import Sheet, blank
from divnorm.figures.stages import TRAINED, about_stages, by_stage
from divnorm.figures.style import REFERENCE
from divnorm.results.reader import Results

TITLES = {
    "response": "Response to P\n(largest = 1)",
    "slope": "Slope of log response\non log contrast",
    "summation": "Summation:\nplaid / (P + O)",
    "masking": "Masking:\nplaid / P",
}
RUN = ["stage", "model", "seed"]


def by_layer(results: Results, stem: Path) -> None:
    table = by_stage(results, "gratings")
    if table.unit.isna().all():
        blank(results, stem, "No unit of these models responds to any grating.")
        return
    counts = table.groupby([*RUN, "layer"], sort=False).agg(units=("unit", "nunique"), silent=("silent_units", "first"))
    units = table.groupby(RUN, sort=False).apply(by_contrast).reset_index(RUN)
    numbers = _over_units_and_runs(units, counts)

    rows = [(stage, layer) for stage in table.stage.unique() for layer in sorted(set(table.layer))]
    sheet = Sheet(results, "Responses to gratings and plaids", height=1.9 + 0.85 * len(rows))
    stimuli, *panels = sheet.panels(1 + len(rows), len(TITLES), height_ratios=[0.7] + [1] * len(rows))
    _show_stimuli(stimuli)
    for row in panels[1:]:
        for axes, top in zip(row, panels[0], strict=True):
            axes.sharey(top)
    for row, (stage, layer) in zip(panels, rows, strict=True):
        own = numbers[(numbers.stage == stage) & (numbers.layer == layer)]
        for axes, quantity in zip(row, TITLES, strict=True):
            _curves(sheet, axes, quantity, own[own.quantity == quantity])
            axes.tick_params(labelbottom=layer == rows[-1][1])
        row[0].set_ylabel(f"Layer {layer}" + ("" if set(table.stage) == {TRAINED} else f",\n{stage}"))
    for top, bottom, title in zip(panels[0], panels[-1], TITLES.values(), strict=True):
        top.set_title(title)
        bottom.set_xlabel("Contrast")
    sheet.legend()
    sheet.save(stem, numbers, [*_notes(units, counts), *about_stages(table)])


def _over_units_and_runs(units: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """With the `units` that have the quantity and the layer's `silent_units`, both summed over the runs."""
    by = ["quantity", "stage", "model", "layer", "contrast"]
    values = units.melt([*RUN, "layer", "contrast", "lower_contrast"], list(TITLES), var_name="quantity")
    # A slope lies between two contrasts.
    between = np.sqrt(values.contrast * values.lower_contrast)
    values["contrast"] = values.contrast.mask(values.quantity == "slope", between)
    per_run = values.groupby([*by, "seed"], sort=False).value.agg(value="mean", units="count").reset_index()
    silent = counts.groupby(["stage", "model", "layer"]).silent.sum().rename("silent_units").reset_index()
    numbers = mean_and_error(per_run, by, "value").merge(per_run.groupby(by).units.sum().reset_index())
    return numbers.merge(silent)


def _curves(sheet: Sheet, axes: Axes, quantity: str, rows: pd.DataFrame) -> None:
    linear_cell = np.divide(CONTRASTS, CONTRASTS[-1]) if quantity == "response" else np.ones(len(CONTRASTS))
    axes.plot(CONTRASTS, linear_cell, label="a linear cell", **REFERENCE)
    for model, curve in rows.groupby("model", sort=False):
        band(axes, curve.contrast, curve, label=model, markersize=1.8, **sheet.styles[model])
    axes.set_xscale("log", base=2)
    axes.set_xticks(CONTRASTS[1::2], [f"1/{1 / contrast:g}" for contrast in CONTRASTS[1::2]])
    axes.locator_params(axis="y", nbins=4)
    if quantity != "response":  # so that no axis magnifies rounding
        axes.update_datalim([(CONTRASTS[0], 0 if quantity == "slope" else 0.7), (CONTRASTS[0], 1.2)])
        axes.autoscale_view()


def _show_stimuli(panels: list[Axes]) -> None:
    preferred, orthogonal = (wave(64, 16, np.radians(degrees), 0) for degrees in (30, 120))
    examples = {
        "Preferred (P), 1/16": preferred / 16,
        "Preferred (P), 1/2": preferred / 2,
        "Orthogonal (O), 1/2": orthogonal / 2,
        "Plaid, 1/2 each": (preferred + orthogonal) / 2,
    }
    for axes, (title, waves) in zip(panels, examples.items(), strict=True):
        axes.imshow(0.5 + 0.5 * waves, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, fontsize=7)
        axes.set_axis_off()


def _notes(units: pd.DataFrame, counts: pd.DataFrame) -> list[str]:
    silent = []
    for stage, own in counts.groupby(["stage", "model"], sort=False).sum().groupby("stage", sort=False):
        each = (f"{model} {row.silent:,} of {row.silent + row.units:,}" for (_, model), row in own.iterrows())
        silent.append(f"Units that no grating excites are left out ({stage}): {', '.join(each)}.")
    return [
        "A unit is a channel at the centre of its map, and has its own preferred grating; the pictures are examples.",
        "A slope of 2 is squaring, and one near 0 saturation. Summation below 1 is sublinear, and masking below 1 is "
        "suppression.",
        f"Means over units, with slopes limited to [{SLOPES[0]:g}, {SLOPES[1]:g}] and ratios to [{RATIOS[0]:g}, "
        f"{RATIOS[1]:g}]. A response of zero or below has no ratio, which leaves out "
        f"{units.summation.isna().mean():.0%} of the summations; the CSV file counts the units behind each point.",
        *silent,
    ]
