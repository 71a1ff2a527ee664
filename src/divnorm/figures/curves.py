"""Means with their standard errors, and drawing them."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from divnorm.results.reader import Results

LONGEST_NAME = 24  # letters in one line below an axis


def mean_and_error(table: pd.DataFrame, by: list[str], value: str) -> pd.DataFrame:
    """The mean of `value`, its standard error and their count, for each combination of `by`."""
    return table.groupby(by, sort=False, dropna=False)[value].agg(mean="mean", sem="sem", n="count").reset_index()


def mean_over_seeds(
    results: Results, table: pd.DataFrame, by: list[str], value: str, within: str
) -> tuple[pd.DataFrame, str]:
    """`mean_and_error` over seeds, and a note that says so.

    A study with one seed has only the variation `within` a run: over its rows, or in its own `sem` column.
    """
    if results.seeds > 1:
        per_run = table.groupby([*by, "seed"], sort=False, dropna=False)[value].mean().reset_index()
        numbers = mean_and_error(per_run, by, value)
        alone = " None is shown for a single seed." if (numbers.n == 1).any() else ""
        return numbers, f"Means and standard errors over the seeds that learned.{alone}"
    note = f"Means and standard errors over {within}, which leave out the variation between seeds."
    if "sem" in table:
        return table.rename(columns={value: "mean", within: "n"})[[*by, "mean", "sem", "n"]], note
    return mean_and_error(table, by, value), note


def band(axes: Axes, x: Any, numbers: pd.DataFrame, **style: Any) -> None:
    """A line through `mean`, with a band of one `sem` to each side."""
    mean, error = numbers["mean"].to_numpy(float), numbers["sem"].to_numpy(float)
    axes.plot(x, mean, **{"marker": "o" if len(mean) <= 12 else None, **style})
    if (error > 0).any():
        axes.fill_between(x, mean - error, mean + error, color=style["color"], alpha=0.2, linewidth=0)


def slanted_names(axes: Axes, names: Mapping[float, str]) -> None:
    """Models' names below an axis, by their places. Names that take several lines stand upright."""
    labels = [textwrap.fill(name, LONGEST_NAME) for name in names.values()]
    look: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(list(names), labels, **{"rotation": 90} if "\n" in "".join(labels) else look)


def slanted_height(names: Iterable[str]) -> float:
    """In inches."""
    return 0.05 * min(max(map(len, names), default=0), LONGEST_NAME)


def whole_numbers(axes: Axes, most: int = 8) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 3, 5, 10]))
