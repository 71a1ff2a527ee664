"""The look that all figures share, and the paper's colours."""

import shutil
from typing import Any

import matplotlib as mpl

from divnorm.errors import UserError

RC = {
    "font.size": 8,
    "figure.titlesize": 10,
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
    "text.hinting": "no_hinting",  # or text would be wider in the files than in the layout
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
}
# For one column of a journal.
NARROW_RC = {
    "font.size": 7,
    "figure.titlesize": 8.5,
    "axes.titlesize": 7,
    "axes.labelsize": 7,
    "axes.labelpad": 2,
    "xtick.labelsize": 6,
    "ytick.labelsize": 6,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "legend.fontsize": 6.5,
    "legend.handlelength": 2.2,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 0.9,
    "lines.markersize": 1.8,
}
SEED, MEAN, PAPER = "#5aa9e6", "#0f4c9c", "#c2510a"  # the colours of a paired difference
WITH_INTERVAL = "mean, 95% interval"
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


def use_style(font: str | None, *, narrow: bool = False) -> None:
    """The study's font wins over the user's matplotlibrc, and that over our look."""
    mpl.rc_file_defaults()
    settings: Any = mpl.rcParams
    defaults: Any = mpl.rcParamsDefault
    ours = RC | NARROW_RC if narrow else RC
    settings.update({name: value for name, value in ours.items() if settings[name] == defaults[name]})
    if settings["text.usetex"] and not shutil.which("latex"):
        raise UserError("Your matplotlibrc sets text.usetex, but `latex` is not on the PATH. Install LaTeX.")
    settings.update({"font.family": font} if font else {})
    settings.update({"figure.autolayout": False, "figure.constrained_layout.use": False})  # Sheet lays out


def model_style(norms: tuple[str, ...], added: int | None) -> dict[str, Any]:
    """One normalization is light and dashed, a combination dark and solid. A user's `added`-th model is dotted."""
    if added is None and norms in _COLOURS:
        return {"color": _COLOURS[norms], "linestyle": "--" if len(norms) == 1 else "-"}
    dashes, colour = divmod(added or 0, len(_OTHER_COLOURS))
    return {"color": _OTHER_COLOURS[colour], "linestyle": _OTHER_DASHES[dashes % len(_OTHER_DASHES)]}
