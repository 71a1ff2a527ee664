"""A figure under construction: its panels, legend and notes, and the three files it becomes."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from divnorm.figures.style import PAGE_WIDTH, model_styles, use_style
from divnorm.files import atomic, write_text
from divnorm.report.results import SYNTHETIC, Results

NOTE_SIZE, NOTE_COLUMNS, NOTE_LINE_HEIGHT = 6.5, 140, 0.115  # points, characters, inches


class Sheet:
    def __init__(self, results: Results, title: str, height: float) -> None:
        use_style()
        self.results = results
        self.styles = model_styles(results.norms)
        self.figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
        self.figure.suptitle(title, fontsize=9.5, fontweight="bold")

    def panels(self, rows: int, columns: int, **options: Any) -> Any:
        """Always a two-dimensional array of axes."""
        return self.figure.subplots(rows, columns, squeeze=False, **options)

    def legend(self) -> None:
        """One entry for each label on any panel."""
        entries = {}
        for axes in self.figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        if entries:
            self.figure.legend(list(entries.values()), list(entries), loc="outside right center")

    def save(self, stem: Path, numbers: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        """`numbers` are exactly those drawn."""
        self._write_notes([*self.results.notes(), *notes])
        for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
            with atomic(stem.with_suffix(f".{suffix}")) as temporary:
                self.figure.savefig(temporary, format=suffix, metadata=metadata)
            self.figure.set_layout_engine("none")  # laying out is most of the work; once is enough
        write_text(stem.with_suffix(".csv"), self.results.labelled(numbers).to_csv(index=False))

    def _write_notes(self, notes: list[str]) -> None:
        lines = [SYNTHETIC] if SYNTHETIC in notes else []
        lines += textwrap.wrap(" ".join(note for note in notes if note != SYNTHETIC), NOTE_COLUMNS)
        margin = NOTE_LINE_HEIGHT * (len(lines) + 0.6)
        height = self.figure.get_figheight() + margin
        self.figure.set_figheight(height)
        self.figure.set_layout_engine("constrained", rect=(0, margin / height, 1, 1 - margin / height))
        for row, line in enumerate(reversed(lines)):
            look: dict[str, Any] = (
                {"color": "#b00020", "fontweight": "bold"} if line == SYNTHETIC else {"color": "0.25"}
            )
            y = NOTE_LINE_HEIGHT * (row + 0.5) / height
            self.figure.text(0.008, y, line, fontsize=NOTE_SIZE, parse_math=False, **look)


def mean_and_error(frame: pd.DataFrame, by: list[str], value: str) -> pd.DataFrame:
    """The mean of `value`, its standard error and their count, for each combination of `by`."""
    if frame.empty:
        return pd.DataFrame(columns=[*by, "mean", "sem", "n"])
    return (
        frame.groupby(by, sort=False, dropna=False)[value]
        .agg(mean="mean", sem="sem", n="count")
        .reset_index()
    )


def band(axes: Axes, x: Any, numbers: pd.DataFrame, **style: Any) -> None:
    """A line through `mean`, with a band of one `sem` to each side."""
    mean, error = numbers["mean"].to_numpy(float), numbers["sem"].to_numpy(float)
    axes.plot(x, mean, **{"marker": "o" if len(mean) <= 12 else None, **style})
    axes.fill_between(x, mean - error, mean + error, color=style["color"], alpha=0.2, linewidth=0)
