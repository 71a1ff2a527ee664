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
from matplotlib.legend import Legend

from divnorm.figures.fitting import escape_for_latex, fit_labels, wrap
from divnorm.figures.style import model_style, use_style
from divnorm.files import atomic, checksum, write_text
from divnorm.results.notes import notes_of, title_of, warnings_of
from divnorm.results.output import read_output_record
from divnorm.results.picture_notes import PictureNotes
from divnorm.results.reader import Results

NOTE_SIZE, NOTE_COLUMNS, NOTE_LINE_HEIGHT = 6.5, 19.5, 0.115  # points, characters an inch, inches
LEGEND_LINE_HEIGHT, MOST_INSIDE = 0.165, 8  # inches, entries
WIDEST_LEGEND, LEGEND_COLUMNS = 0.28, 15  # beside the panels, as a share of the sheet; below them, in letters an inch
NARROW_BELOW, NARROW_ROW = 5.0, 0.72  # inches; and the share of its height that a row keeps on a narrow sheet
WARNING_COLOUR, NOTE_COLOUR = "#c00020", "0.25"
NOTE = "note"  # the gid of a line of notes, which the report hides and gives as text


class Sheet:
    def __init__(self, results: Results, title: str, height: float) -> None:
        style = results.inputs.style
        self.is_narrow = style.width < NARROW_BELOW
        use_style(style.font, narrow=self.is_narrow)
        self.results, self._title = results, title
        added = {model: number for number, model in enumerate(results.inputs.added_models)}
        self.styles = {model: model_style(traits.norms, added.get(model)) for model, traits in results.traits.items()}
        self.figure = Figure(figsize=(style.width, height), layout="constrained")
        self._heading = self.figure.suptitle(title) if style.titles else None
        self._legend_below: Legend | None = None

    def panels(self, rows: int, columns: int, **options: Any) -> Any:
        """Always a two-dimensional array of axes."""
        return self.figure.subplots(rows, columns, squeeze=False, **options)

    def grid(self, count: int, columns: int, *, narrow: int = 2, **options: Any) -> tuple[list[Axes], Axes | None]:
        """Panels in rows, each row as high as the sheet was made, and a spare one if there is any.

        A narrow sheet has at most `narrow` columns, in lower rows.
        """
        height = self.figure.get_figheight()
        if self.is_narrow and columns > narrow:
            columns, height = narrow, NARROW_ROW * height
        rows = -(-count // columns)
        self.figure.set_figheight(rows * height)
        panels = list(self.panels(rows, columns, **options).flat)
        for axes in panels[count:]:
            axes.set_axis_off()
        return panels[:count], next(iter(panels[count:]), None)

    def legend(self, *extra: Artist, inside: Axes | None = None) -> None:
        """One entry for each label on any panel. It goes `inside` a spare panel or to the right, if there is room."""
        entries: dict[str, Artist] = {}
        for axes in self.figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        ordered = {model: entries[model] for model in self.styles if model in entries} | entries
        ordered |= {str(handle.get_label()): handle for handle in extra}
        width, handles = self.figure.get_figwidth(), list(ordered.values())
        labels = [textwrap.fill(each, int(LEGEND_COLUMNS * width)) if len(each) > 40 else each for each in ordered]
        trial = self.figure.legend(handles, labels)
        escape_for_latex(self.figure)
        needed = trial.get_window_extent().width / self.figure.dpi
        trial.remove()
        if self.is_narrow or needed > WIDEST_LEGEND * width:
            columns = max(1, int(width / (needed + 0.1)))
            self._legend_below = self.figure.legend(handles, labels, loc="lower center", ncols=columns)
        elif inside and len(ordered) <= MOST_INSIDE:
            inside.legend(handles, labels, loc="center").set_in_layout(False)
        else:
            self.figure.set_figheight(max(self.figure.get_figheight(), 1 + LEGEND_LINE_HEIGHT * len(ordered)))
            self.figure.legend(handles, labels, loc="outside right center")

    def save(self, stem: Path, numbers: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        """`numbers` are exactly those drawn."""
        self.save_picture(stem, warnings_of(self.results), [*notes_of(self.results), *notes])
        write_text(stem.with_suffix(".csv"), self.results.labelled(numbers).to_csv(index=False))

    def save_picture(self, stem: Path, warnings: list[str], notes: list[str]) -> None:
        self._lay_out(warnings, place_notes(self.results, stem, self._title, warnings, notes))
        save_figure(self.figure, stem, PictureNotes(self._title, warnings, notes))

    def _lay_out(self, warnings: list[str], notes: list[str]) -> None:
        """The sheet grows by what stands above and below its panels."""
        figure, (width, height) = self.figure, self.figure.get_size_inches()
        escape_for_latex(figure)
        if self._heading and wrap(self._heading, width - 0.1):
            height += self._heading.get_window_extent().height / figure.dpi - 0.12
        columns = int(NOTE_COLUMNS * width)
        # Capitals are wider, and a warning begins with them.
        warnings = [line for warning in warnings for line in textwrap.wrap(warning, columns - 5)]
        lines = warnings + textwrap.wrap(" ".join(notes), columns)
        of_notes = NOTE_LINE_HEIGHT * (len(lines) + 0.6)
        margin = of_notes + (self._legend_below.get_window_extent().height / figure.dpi if self._legend_below else 0)
        figure.set_figheight(height := height + margin)
        if self._legend_below:
            self._legend_below.set_bbox_to_anchor((0, (of_notes - 0.05) / height, 1, 1))
        self._write_notes(lines, warnings, height)
        escape_for_latex(figure)
        figure.set_layout_engine("constrained", rect=(0, margin / height, 1, 1 - margin / height))
        engine = cast(LayoutEngine, figure.get_layout_engine())
        for _ in range(3):  # a wrapped label takes room from the panels, and so from other labels
            engine.execute(figure)
            if not fit_labels(figure):
                break
        else:
            engine.execute(figure)
        figure.set_layout_engine(None)  # or each file would be drawn twice

    def _write_notes(self, lines: list[str], warnings: list[str], height: float) -> None:
        for row, line in enumerate(lines):
            colour, gid = (WARNING_COLOUR, None) if line in warnings else (NOTE_COLOUR, NOTE)
            y = NOTE_LINE_HEIGHT * (len(lines) - row - 0.5) / height
            self.figure.text(0.008, y, line, fontsize=NOTE_SIZE, parse_math=False, color=colour, gid=gid)


def label_edges(panels: Sequence[Axes], x: str | None = None, y: str | None = None) -> None:
    """Of a `Sheet.grid`: labels the panels that have no other below them, and those that have none to their left."""
    columns = cast(Any, panels[0].get_gridspec()).ncols
    for axes in panels[-columns:] if x else ():
        axes.set_xlabel(str(x))
    for axes in panels[::columns] if y else ():
        axes.set_ylabel(str(y))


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
    escape_for_latex(figure)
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
    axes = sheet.panels(1, 1)[0, 0]
    axes.set_axis_off()
    axes.text(
        0.5,
        0.5,
        textwrap.fill(reason, int(14 * sheet.figure.get_figwidth())),
        ha="center",
        va="center",
        parse_math=False,
    )
    sheet.save(stem, pd.DataFrame({"not_drawn": [reason]}))
