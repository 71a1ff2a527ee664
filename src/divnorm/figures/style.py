"""The look that all figures share, and the paper's colours."""

from typing import Any

import matplotlib as mpl

RC = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 2.5,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
}
REFERENCE: dict[str, Any] = {"color": "#c00020", "linewidth": 0.9, "linestyle": (0, (6, 2))}  # such as chance
_COLOURS = {
    (): "black",
    ("lrn",): "#8c8c8c",
    ("divisive",): "#9e55c8",
    ("batch",): "#5aa9e6",
    ("group",): "#63c06b",
    ("layer",): "#f9a94b",
    ("divisive", "batch"): "#0f4c9c",
    ("divisive", "group"): "#146b2e",
    ("divisive", "layer"): "#c2510a",
}
_OTHER_COLOURS = ("#d62728", "#e377c2", "#17becf", "#8c564b", "#bcbd22", "#800040", "#008080")
_OTHER_DASHES = ((0, (1, 1)), (0, (4, 1, 1, 1)), (0, (4, 1, 1, 1, 1, 1)))


def use_style(font: str | None) -> None:
    """The study's font wins over the user's matplotlibrc, and that over our look."""
    mpl.rc_file_defaults()
    settings: Any = mpl.rcParams
    defaults: Any = mpl.rcParamsDefault
    settings.update({name: value for name, value in RC.items() if settings[name] == defaults[name]})
    settings.update({"font.family": font} if font else {})
    settings.update({"figure.autolayout": False, "figure.constrained_layout.use": False})  # Sheet lays out


def model_style(norms: tuple[str, ...], added: int | None) -> dict[str, Any]:
    """One normalization is light and dashed, a combination dark and solid. A user's `added`-th model is dotted."""
    if added is None and norms in _COLOURS:
        return {"color": _COLOURS[norms], "linestyle": "--" if len(norms) == 1 else "-"}
    dashes, colour = divmod(added or 0, len(_OTHER_COLOURS))
    return {"color": _OTHER_COLOURS[colour], "linestyle": _OTHER_DASHES[dashes % len(_OTHER_DASHES)]}
