"""A figure that the study file names: a function from DataFrames to a Matplotlib figure."""

import textwrap
from pathlib import Path
from pkgutil import resolve_name

from matplotlib.figure import Figure

from divnorm.errors import UserError
from divnorm.figures.sheet import (
    NOTE_COLOUR,
    NOTE_COLUMNS,
    NOTE_LINE_HEIGHT,
    NOTE_SIZE,
    WARNING_COLOUR,
    save_figure,
    warnings_of,
)
from divnorm.figures.style import use_style
from divnorm.files import write_text
from divnorm.results.frames import Frames, Listed
from divnorm.results.reader import Results


class _Given(Frames):
    """What the figure's rule asks for, and nothing else."""

    def __init__(self, results: Results) -> None:
        self._results, request = results, results.request
        self._runs = {(run.id, run.model): run for run in request.runs}
        listed = []
        for run in request.runs:
            labels = {"dataset": run.id.partition("/")[0], "model": run.model, "seed": run.seed, "run": run.id}
            listed.append(Listed(results.folder(run), labels | {"synthetic": request.generated} | run.varied))
        super().__init__(listed)

    def _files(self, name: str) -> list[tuple[Listed, Path]]:
        if name not in self._results.request.measurements:
            raise UserError(f"The figure {self._results.request.target} needs {name} among its `measurements`.")
        return [
            (run, run.folder / file)
            for run, _ in self._learned()
            for file in self._results.files(self._runs[run.labels["run"], run.labels["model"]], name).values()
        ]


def draw(results: Results, stem: Path, *, function: str) -> None:
    """`function(study)` returns a figure, or anything that has one. It may return the numbers that it drew, too."""
    use_style(results.request.style.font)
    try:
        own = resolve_name(function)
    except (ImportError, AttributeError) as error:
        raise UserError(f"Cannot import {function}: {error}") from error
    study = _Given(results)
    drawn = own(study)
    drawn, numbers = drawn if isinstance(drawn, tuple) else (drawn, None)
    if not isinstance(figure := getattr(drawn, "figure", None), Figure):
        raise UserError(f"{function} must return a Matplotlib figure, not {type(drawn).__name__}.")
    if not hasattr(numbers, "to_csv"):
        numbers = next(map(study.measurement, results.request.measurements), study.runs)
    _write_notes(figure, results)
    save_figure(figure, stem, bbox_inches="tight")
    numbers = numbers.reset_index(drop=not any(numbers.index.names))
    write_text(stem.with_suffix(".csv"), results.labelled(numbers).to_csv(index=False))


def _write_notes(figure: Figure, results: Results) -> None:
    """Below all that is drawn, so that the user's layout stays as it is."""
    figure.draw_without_rendering()
    columns, warnings = int(NOTE_COLUMNS * figure.get_figwidth()), warnings_of(results)
    lines = [(line, WARNING_COLOUR) for warning in warnings for line in textwrap.wrap(warning, columns)]
    lines += [(line, NOTE_COLOUR) for line in textwrap.wrap(" ".join(results.notes()), columns)]
    left, bottom = figure.get_tightbbox().p0
    for row, (line, colour) in enumerate(lines):
        place = left / figure.get_figwidth(), (bottom - (row + 1.5) * NOTE_LINE_HEIGHT) / figure.get_figheight()
        figure.text(*place, line, fontsize=NOTE_SIZE, color=colour, parse_math=False)
