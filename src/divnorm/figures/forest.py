"""The forest plot: paired differences, one below the other, around a line at zero."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from divnorm.figures.sheet import WARNING_COLOUR, Sheet
from divnorm.figures.style import MEAN, SEED, WITH_INTERVAL

LINE_HEIGHT, LETTERS_AN_INCH = 0.125, 6.5  # of a row's name: inches; and letters in a line, for each inch of the sheet


class Forest:
    def __init__(self, sheet: Sheet, rows: Iterable[str], least_height: float = 0.3) -> None:
        """`rows` are their names. A table that is drawn gives them in its column `row`."""
        self.rows = list(dict.fromkeys(rows))
        columns = int(LETTERS_AN_INCH * sheet.figure.get_figwidth())
        names = [[line for part in row.split("\n") for line in textwrap.wrap(part, columns)] for row in self.rows]
        self._names = ["\n".join(lines) for lines in names]
        self.height = len(names) * max(least_height, 0.03 + LINE_HEIGHT * max(map(len, names)))  # inches

    def frame(self, axes: Axes) -> None:
        axes.axvline(0, color="0.3", linewidth=0.6, zorder=0)
        axes.set_yticks(range(len(self.rows)), self._names, parse_math=False)
        axes.set(ylim=(len(self.rows) - 0.5, -0.5), axisbelow=True)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", color="0.92", linewidth=0.6)

    def one_pair_in_each_row(self, axes: Axes, means: pd.DataFrame, seeds: pd.DataFrame) -> None:
        """Each seed is a dot. A mean without an interval is left out, since it would look the most certain."""
        has_failed = seeds.has_failed | seeds.has_failed_of_baseline
        if len(own := seeds[~has_failed]):
            axes.plot(own.difference, self._y(own) - 0.2, "o", color=SEED, markersize=3, label="one seed")
        if len(own := seeds[has_failed]):
            label = "one seed, on which a\nrun failed to learn"
            axes.plot(own.difference, self._y(own) - 0.2, "x", color=WARNING_COLOUR, label=label)
        self._means(axes, means.dropna(subset="low"), 0.1, fmt="s", color=MEAN, capsize=2, label=WITH_INTERVAL)

    def all_pairs_in_each_row(self, axes: Axes, means: pd.DataFrame, colours: Mapping[str, Any]) -> None:
        """`colours` goes by the column `pair`. A mean without an interval is hollow."""
        for number, (pair, colour) in enumerate(colours.items()):
            own, offset = means[means.pair == pair], 0.7 * ((number + 0.5) / len(colours) - 0.5)
            look = {"fmt": "osD^v"[number % 5], "color": colour}
            self._means(axes, own[own.low.notna()], offset, label=pair, **look)
            self._means(axes, own[own.low.isna()], offset, label=f"{pair}, no interval", fillstyle="none", **look)

    def _means(self, axes: Axes, means: pd.DataFrame, offset: float, **look: Any) -> None:
        if len(means):
            reach = (means.high - means.low) / 2
            axes.errorbar(means.difference, self._y(means) + offset, xerr=reach, markersize=3.5, **look)

    def _y(self, table: pd.DataFrame) -> pd.Series:
        return table.row.map(self.rows.index)
