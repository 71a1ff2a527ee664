"""What makes a laid-out figure hard to read."""

from itertools import combinations

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text

SMALLEST_FONT, SMALLEST_PANEL = 5, 0.3  # points, inches


def drawn_texts(figure):
    """A figure also holds text that it never draws, such as the ticks beyond an axis's ends."""
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
    for axes in figure.axes:
        texts += [axes.title, *axes.texts, *(axes.get_legend().texts if axes.get_legend() else ())]
        texts += [cell.get_text() for table in axes.tables for cell in table.get_celld().values()]
        for along, axis in enumerate((axes.xaxis, axes.yaxis) if axes.axison else ()):
            low, high = sorted(axis.get_view_interval())
            ticks = [label for label in axis.get_ticklabels() if low <= label.get_position()[along] <= high]
            texts += [axis.label, *ticks] if axis.get_visible() else []
    return [text for text in dict.fromkeys(texts) if isinstance(text, Text) and text.get_visible() and text.get_text()]


def faults_of(figure):
    renderer = RendererAgg(1, 1, figure.dpi)
    figure.draw_without_rendering()
    # A box includes the room for tall and low letters, so neighbours may share a pixel or two.
    boxes = {text: text.get_window_extent(renderer).padded(-1.2) for text in drawn_texts(figure)}
    faults = [f"too small: {text}" for text in boxes if text.get_fontsize() < SMALLEST_FONT]
    faults += [f"cut off: {text}" for text, box in boxes.items() if figure.bbox.count_contains(box.corners()) < 4]
    faults += [
        f"overlapping: {one} and {other}"
        for one, other in combinations(boxes, 2)
        # The boxes of slanted names overlap where the names do not.
        if boxes[one].overlaps(boxes[other]) and not (one.get_rotation() == other.get_rotation() == 45)
    ]
    panels = [axes for axes in figure.axes if axes.lines or axes.containers]
    return faults + [f"a tiny panel: {axes}" for axes in panels if min(axes.bbox.size) < SMALLEST_PANEL * figure.dpi]
