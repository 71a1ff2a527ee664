"""Beyond the paper: how strongly each divisive layer divides."""

from pathlib import Path

from divnorm.figures.curves import band, mean_and_error
from divnorm.figures.sheet import Sheet, blank
from divnorm.figures.stages import about_stages, by_stage, images_shown
from divnorm.figures.style import REFERENCE
from divnorm.results.notes import counted
from divnorm.results.reader import Results

LINEAR_BELOW = 1e-3  # S is 0 where α has fallen to its bound


def by_layer(results: Results, stem: Path) -> None:
    if (table := by_stage(results, "pool")).empty:
        blank(results, stem, "None of these models has a divisive layer.")
        return
    by = ["stage", "model", "layer"]
    per_run = table.groupby([*by, "seed"], sort=False)[["median", "share_dividing"]].mean().reset_index()
    numbers = mean_and_error(per_run.melt([*by, "seed"], var_name="quantity"), ["quantity", *by], "value")

    stages = numbers.stage.nunique()
    sheet = Sheet(results, "How strongly each divisive layer divides", height=0.6 + 2.0 * stages)
    panels = sheet.panels(stages, 2, sharex=True, sharey="col")
    for (median, share), (stage, rows) in zip(panels, numbers.groupby("stage", sort=False), strict=True):
        for (quantity, model), curve in rows.groupby(["quantity", "model"], sort=False):
            band(median if quantity == "median" else share, curve.layer, curve, label=model, **sheet.styles[model])
        median.axhline(1, label="S = 1", **REFERENCE)
        median.set_yscale("symlog", linthresh=LINEAR_BELOW, linscale=0.5)
        median.set(title=str(stage).capitalize(), ylabel="Median of the pool term S")
        share.set(title=str(stage).capitalize(), ylabel="Share of units with S above 1", ylim=(-0.02, 1.02))
    panels[0, 0].set_ylim(0, 3 * max(1, table["median"].max()))
    for axes in panels[-1]:
        axes.set(xlabel="Layer", xticks=sorted(set(numbers.layer)))
    sheet.legend()
    notes = [
        "A layer divides its squared input by (k · (1 + S))^β, so where S is far below 1 it only squares and scales.",
        f"Over the units above zero, on {counted(images_shown(results, 'pool'), 'validation image')}.",
        *(["Several divisive operations in one layer count with their mean."] if len(per_run) < len(table) else []),
        *([f"Units that were never above zero leave {lost} points empty."] if (lost := sum(numbers.n == 0)) else []),
    ]
    sheet.save(stem, numbers, [*notes, *about_stages(table)])
