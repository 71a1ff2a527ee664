"""Figures 2 to 4 and 20 to 23: the first layer's filters and their Fourier power."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from divnorm.figures.curves import band, mean_over_seeds, whole_numbers
from divnorm.figures.sheet import Sheet
from divnorm.results.reader import Results
from divnorm.spec.families import by_family
from divnorm.spec.published import PUBLISHED_WEIGHT_RANGES

CHANNELS = ("red", "green", "blue")


def by_channel(results: Results, stem: Path) -> None:
    numbers, filters, about = _first_filters(results, 16)
    height = 1.2 + 0.2 * results.inputs.style.width
    sheet = Sheet(results, f"First {len(filters)} filters of {numbers.model.iloc[0]}, by colour channel", height=height)
    panels = sheet.panels(1, 3)[0]
    for number, (axes, channel) in enumerate(zip(panels, CHANNELS, strict=True)):
        image = _mosaic(axes, filters[..., number], 4, cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set_title(channel.capitalize())
    side = "bottom" if sheet.is_narrow else "right"
    sheet.figure.colorbar(image, ax=panels, location=side, shrink=0.8, label="Weight / filter's largest |weight|")
    sheet.save(stem, numbers, [about])


def in_colour(results: Results, stem: Path) -> None:
    numbers, filters, about = _first_filters(results, 25)
    sheet = Sheet(
        results,
        f"First {len(filters)} filters of {numbers.model.iloc[0]}",
        height=0.6 + min(0.8, results.inputs.style.width / 5.5) * -(-len(filters) // 5),
    )
    axes = sheet.panels(1, 1)[0, 0]
    _mosaic(axes, (filters + 1) / 2, 5)
    axes.set_title(f"Weights range from {_range(numbers.weight.min(), numbers.weight.max())}")
    notes = [about, "Mid-grey is zero."]
    if published := PUBLISHED_WEIGHT_RANGES.get(results.learned[0].norms):
        notes.append(f"On ImageNet, the paper's Appendix G has {_range(*published)}.")
    sheet.save(stem, numbers, notes)


def _range(least: float, most: float) -> str:
    return f"{least:+.3g} to {most:+.3g}".replace("-", "−")


def _first_filters(results: Results, count: int) -> tuple[pd.DataFrame, np.ndarray, str]:
    """Of the first run that learned: the table, its scaled weights as (filters, H, W, 3), and a note."""
    run, table = results.learned[0], results.measured("filters")
    numbers = table[(table.run == run.id) & (table["filter"] < count)].drop(columns="run")
    largest = numbers.weight.abs().groupby(numbers["filter"]).transform("max")
    numbers["scaled"] = numbers.weight / largest.where(largest > 0, 1)
    size = numbers.row.max() + 1
    filters = numbers.scaled.to_numpy().reshape(-1, 3, size, size).transpose(0, 2, 3, 1)
    return (
        numbers,
        filters,
        f"Seed {run.seed}; {size} x {size} filters in reading order, each divided by its largest |weight|.",
    )


def _mosaic(axes: Axes, tiles: np.ndarray, columns: int, **options: Any) -> Any:
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        extent = (column + 0.04, column + 0.96, row + 0.96, row + 0.04)
        image = axes.imshow(tile, extent=extent, interpolation="nearest", **options)
    axes.set(xlim=(0, columns), ylim=(row + 1, 0))
    axes.set_axis_off()
    return image


def radial_power(results: Results, stem: Path) -> None:
    table = results.measured("radial_power")
    numbers, note = mean_over_seeds(results, table, ["model", "channel", "frequency"], "power", "filters")
    shares, _ = mean_over_seeds(results, _shares(table), ["model", "frequency"], "share", "filters")
    families = by_family(results.traits)

    sheet = Sheet(results, "Radial Fourier power of the first layer's filters", height=0.8 + 1.5 * len(families))
    panels = sheet.panels(len(families), 4, sharex=True)
    columns = {**dict(list(numbers.groupby("channel", sort=False))), "all colours": shares}
    for row, (family, models) in zip(panels, families.items(), strict=True):
        for axes, (channel, rows) in zip(row, columns.items(), strict=True):
            for model, curve in rows[rows.model.isin(models)].groupby("model", sort=False):
                band(axes, curve.frequency, curve, label=model, **sheet.styles[model])
            whole_numbers(axes, 2 if sheet.is_narrow else 4)
            axes.sharey(panels[0, -1] if rows is shares else panels[0, 0])
            axes.tick_params(which="both", labelleft=axes in (row[0], row[-1]))
            if axes in panels[0]:
                axes.set_title(channel.capitalize())
        row[0].set_ylabel(f"{family}\nPower (weight²)")
        row[-1].set_ylabel("Share of power (%)")
    panels[0, 0].set_yscale("log")
    panels[0, -1].set_ylim(bottom=0)
    for axes in panels[-1]:
        axes.set_xlabel("Cycles per filter")
    sheet.legend()
    shares = shares.drop(columns="n").rename(columns={"mean": "share", "sem": "share_sem"})
    about = "A filter's rings add up to the sum of its squared weights. Shares do not depend on the weights' scale."
    sheet.save(stem, numbers.merge(shares), [note, about])


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each filter and ring. Their mean is the ring's share of all of a run's power, in percent.

    Their spread gives the standard error of that ratio, by the delta method.
    """
    run = ["model", "seed"]
    rings = table.groupby([*run, "filter", "frequency"], sort=False, as_index=False).power.sum()
    rings["whole"] = rings.groupby([*run, "filter"]).power.transform("sum")
    mean = rings.groupby([*run, "frequency"])[["power", "whole"]].transform("mean")
    share = mean.power / mean.whole
    return rings.assign(share=100 * (share + (rings.power - share * rings.whole) / mean.whole))
