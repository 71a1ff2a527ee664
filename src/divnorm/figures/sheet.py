"""A figure under construction: its panels, legend and notes, and the files it becomes."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine

from divnorm.figures.style import model_style, use_style
from divnorm.files import atomic, checksum, write_text
from divnorm.results.notes import notes_of, title_of, warnings_of
from divnorm.results.output import read_output_record
from divnorm.results.picture_notes import PictureNotes
from divnorm.results.reader import Results

NOTE_SIZE, NOTE_COLUMNS, NOTE_LINE_HEIGHT = 6.5, 19.5, 0.115  # points, characters an inch, inches
LEGEND_LINE_HEIGHT, MOST_INSIDE = 0.165, 8  # inches, entries
WARNING_COLOUR, NOTE_COLOUR = "#c00020", "0.25"
NOTE = "note"  # the gid of a line of notes, which the report hides and gives as text


class Sheet:
    def __init__(self, results: Results, title: str, height: float) -> None:
        style = results.inputs.style
        use_style(style.font)
        self.results, self._title = results, title
        added = {model: number for number, model in enumerate(results.inputs.added_models)}
        self.styles = {model: model_style(traits.norms, added.get(model)) for model, traits in results.traits.items()}
        self.figure = Figure(figsize=(style.width, height), layout="constrained")
        if style.titles:
            self.figure.suptitle(title, fontsize=10)

    def panels(self, rows: int, columns: int, **options: Any) -> Any:
        """Always a two-dimensional array of axes."""
        return self.figure.subplots(rows, columns, squeeze=False, **options)

    def grid(self, count: int, columns: int, **options: Any) -> tuple[list[Axes], Axes | None]:
        """Panels in rows, each row as high as the sheet was made, and a spare one if there is any."""
        rows = -(-count // columns)
        self.figure.set_figheight(rows * self.figure.get_figheight())
        panels = list(self.panels(rows, columns, **options).flat)
        for axes in panels[count:]:
            axes.set_axis_off()
        return panels[:count], next(iter(panels[count:]), None)

    def legend(self, *extra: Artist, inside: Axes | None = None) -> None:
        """One entry for each label on any panel. It goes to the right, or `inside` a spare panel."""
        entries: dict[str, Artist] = {}
        for axes in self.figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        ordered = {model: entries[model] for model in self.styles if model in entries} | entries
        ordered |= {str(handle.get_label()): handle for handle in extra}
        if inside and len(ordered) <= MOST_INSIDE:
            inside.legend(list(ordered.values()), list(ordered), loc="center").set_in_layout(False)
        else:
            self.figure.set_figheight(max(self.figure.get_figheight(), 1 + LEGEND_LINE_HEIGHT * len(ordered)))
            self.figure.legend(list(ordered.values()), list(ordered), loc="outside right center")

    def save(self, stem: Path, numbers: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        """`numbers` are exactly those drawn."""
        self.save_picture(stem, warnings_of(self.results), [*notes_of(self.results), *notes])
        write_text(stem.with_suffix(".csv"), self.results.labelled(numbers).to_csv(index=False))

    def save_picture(self, stem: Path, warnings: list[str], notes: list[str]) -> None:
        self._write_notes(warnings, place_notes(self.results, stem, self._title, warnings, notes))
        # With a layout engine in place, each file would be drawn twice.
        cast(LayoutEngine, self.figure.get_layout_engine()).execute(self.figure)
        self.figure.set_layout_engine(None)
        save_figure(self.figure, stem, PictureNotes(self._title, warnings, notes))

    def _write_notes(self, warnings: list[str], notes: list[str]) -> None:
        columns = int(NOTE_COLUMNS * self.figure.get_figwidth())
        warnings = [line for warning in warnings for line in textwrap.wrap(warning, columns)]
        lines = warnings + textwrap.wrap(" ".join(notes), columns)
        margin = NOTE_LINE_HEIGHT * (len(lines) + 0.6)
        height = self.figure.get_figheight() + margin
        self.figure.set_figheight(height)
        self.figure.set_layout_engine("constrained", rect=(0, margin / height, 1, 1 - margin / height))
        for row, line in enumerate(lines):
            colour, gid = (WARNING_COLOUR, None) if line in warnings else (NOTE_COLOUR, NOTE)
            y = NOTE_LINE_HEIGHT * (len(lines) - row - 0.5) / height
            self.figure.text(0.008, y, line, fontsize=NOTE_SIZE, parse_math=False, color=colour, gid=gid)


def place_notes(results: Results, stem: Path, title: str, warnings: list[str], notes: list[str]) -> list[str]:
    """Returns those for the picture. If the style wants none there, they are written to a caption file instead."""
    file = stem.with_suffix(".txt")
    if not results.inputs.style.notes:
        sentences = [results.inputs.caption or f"{title}.", *warnings, *notes]
        write_text(file, " ".join(filter(None, sentences)) + "\n")
        return []
    if file.exists() and read_output_record(file).get("outputs", {}).get(str(file)) == checksum(file):
        file.unlink()  # we wrote it for the picture that this one replaces
    return notes


def save_figure(figure: Figure, stem: Path, notes: PictureNotes, **options: Any) -> None:
    notes = notes._replace(inches=_height_of_notes(figure, is_tight="bbox_inches" in options))
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", notes.as_metadata())):
        with atomic(stem.with_suffix(f".{suffix}")) as temporary:
            figure.savefig(temporary, format=suffix, metadata=metadata, **options)


def _height_of_notes(figure: Figure, *, is_tight: bool) -> float:
    """In inches, from the foot of the saved picture."""
    lines = [text.get_window_extent() for text in figure.texts if text.get_gid() == NOTE]
    if not lines:
        return 0
    foot = min(line.y0 for line in lines) / figure.dpi - mpl.rcParams["savefig.pad_inches"] if is_tight else 0
    return round(float(max(line.y1 for line in lines) / figure.dpi - foot) + 0.01, 3)


def blank(results: Results, stem: Path, reason: str) -> None:
    """In place of a figure that has nothing to show."""
    sheet = Sheet(results, title_of(results.inputs.target), height=1.5)
    sheet.panels(1, 1)[0, 0].set_axis_off()  # without a panel, the layout warns
    sheet.figure.text(0.5, 0.6, textwrap.fill(reason, 100), ha="center", va="center", parse_math=False)
    sheet.save(stem, pd.DataFrame({"not_drawn": [reason]}))
