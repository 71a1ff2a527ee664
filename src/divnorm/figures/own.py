"""A figure that the study file names: a function from DataFrames to a Matplotlib figure."""

import textwrap
from pathlib import Path
from pkgutil import resolve_name

from matplotlib.figure import Figure

from divnorm.errors import UserError
from divnorm.figures.fitting import escape_for_latex
from divnorm.figures.sheet import (
    NOTE,
    NOTE_COLOUR,
    NOTE_COLUMNS,
    NOTE_LINE_HEIGHT,
    NOTE_SIZE,
    WARNING_COLOUR,
    place_notes,
    save_figure,
)
from divnorm.figures.style import use_style
from divnorm.files import write_text
from divnorm.results.notes import notes_of, warnings_of
from divnorm.results.picture_notes import PictureNotes
from divnorm.results.reader import Results


def draw(results: Results, stem: Path, *, function: str) -> None:
    """`function(study)` returns a figure, or anything that has one. It may return the numbers that it drew, too."""
    use_style(results.inputs.style.font)
    try:
        own = resolve_name(function)
    except (ImportError, AttributeError) as error:
        raise UserError(f"Cannot import {function}: {error}") from error
    drawn = own(results)
    drawn, numbers = drawn if isinstance(drawn, tuple) else (drawn, None)
    if not isinstance(figure := getattr(drawn, "figure", None), Figure):
        raise UserError(f"{function} must return a Matplotlib figure, not {type(drawn).__name__}.")
    if not hasattr(numbers, "to_csv"):
        numbers = next(map(results.measurement, results.inputs.measurements), results.runs)
    warnings, notes = warnings_of(results), notes_of(results)
    _write_notes(figure, warnings, place_notes(results, stem, results.inputs.target, warnings, notes))
    save_figure(figure, stem, PictureNotes("", warnings, notes), bbox_inches="tight")
    numbers = numbers.reset_index(drop=not any(numbers.index.names))
    write_text(stem.with_suffix(".csv"), results.labelled(numbers).to_csv(index=False))


def _write_notes(figure: Figure, warnings: list[str], notes: list[str]) -> None:
    """Below all that is drawn, so that the user's layout stays as it is."""
    escape_for_latex(figure)
    figure.draw_without_rendering()
    columns = int(NOTE_COLUMNS * figure.get_figwidth())
    lines: list[tuple[str, str, str | None]]
    lines = [(line, WARNING_COLOUR, None) for warning in warnings for line in textwrap.wrap(warning, columns)]
    lines += [(line, NOTE_COLOUR, NOTE) for line in textwrap.wrap(" ".join(notes), columns)]
    left, bottom = figure.get_tightbbox().p0
    for row, (line, colour, gid) in enumerate(lines):
        place = left / figure.get_figwidth(), (bottom - (row + 1.5) * NOTE_LINE_HEIGHT) / figure.get_figheight()
        figure.text(*place, line, fontsize=NOTE_SIZE, color=colour, parse_math=False, gid=gid)
