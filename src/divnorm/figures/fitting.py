"""Making a figure's text fit: its room, and LaTeX if that sets it."""

import textwrap
from itertools import pairwise

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, Formatter, FuncFormatter

from divnorm.results.latex import as_latex

SLACK, GAP = 0.08, 0.03  # inches: by which a label may exceed its panel, and between two ticks' labels


def escape_for_latex(figure: Figure) -> None:
    """With `text.usetex`, a % would begin a comment. Text that has a $ or a backslash is taken to be LaTeX already."""
    if not mpl.rcParams["text.usetex"]:
        return
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        # Ticks get their text anew each time that they are drawn.
        if isinstance(names := axis.get_major_formatter(), FixedFormatter | FuncFormatter | StrCategoryFormatter):
            axis.set_major_formatter(_escaping(names))
    for text in figure.findobj(Text):
        if text.get_usetex():
            text.set_text(_escaped(text.get_text()) if text.get_parse_math() else as_latex(text.get_text()))
            text.set_parse_math(True)  # so that it is not escaped twice


def _escaping(names: Formatter) -> Formatter:
    return FuncFormatter(lambda value, position: _escaped(str(names(value, position))))


def _escaped(text: str) -> str:
    return text if "$" in text or "\\" in text else as_latex(text)


def fit_labels(figure: Figure) -> bool:
    """After a layout, wraps the labels that outgrow their panel and turns crowded ticks. Whether it changed any."""
    changed = []
    for axes in figure.axes:
        room = figure.get_size_inches() * axes.get_position(original=True).size + SLACK
        changed += [wrap(axes.title, room[0]), wrap(axes.xaxis.label, room[0]), wrap(axes.yaxis.label, room[1])]
        changed.append(_turn_crowded_ticks(axes, GAP * figure.dpi))
    return any(changed)


def wrap(text: Text, inches: float) -> bool:
    """Breaks the text at spaces until it is no longer than that, if it can. Whether it changed."""
    before, along = text.get_text(), 1 if text.get_rotation() == 90 else 0
    lines, pixels = before.split("\n"), inches * text.figure.dpi
    longest_word = max(map(len, before.split()), default=0)
    for columns in () if "$" in before else range(max(map(len, lines)) - 1, max(longest_word, 1) - 1, -1):
        if text.get_window_extent().size[along] <= pixels:
            break
        whole_words = textwrap.TextWrapper(columns, break_long_words=False, break_on_hyphens=False)
        text.set_text("\n".join(map(whole_words.fill, lines)))
    return text.get_text() != before


def _turn_crowded_ticks(axes: Axes, gap: float) -> bool:
    low, high = sorted(axes.get_xlim())
    labels = [
        label
        for label in (axes.get_xticklabels() if axes.axison else ())
        if label.get_text() and not label.get_rotation() and low <= label.get_position()[0] <= high
    ]
    boxes = sorted((label.get_window_extent() for label in labels), key=lambda box: box.x0)
    if is_crowded := any(right.x0 - left.x1 < gap for left, right in pairwise(boxes)):
        axes.tick_params(axis="x", labelrotation=90)
    return is_crowded
