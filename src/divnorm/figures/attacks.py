"""Figures 24 to 26: accuracy under attack."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from divnorm.figures.curves import band, mean_over_seeds
from divnorm.figures.sheet import Sheet, blank
from divnorm.figures.style import REFERENCE
from divnorm.results.notes import counted
from divnorm.results.reader import Results

TITLES = {
    "pgd": "projected gradient descent",
    "fgsm": "a single gradient step (FGSM)",
    "noise": "Gaussian noise",
}
NORMS = {"l2": "L2", "linf": "L∞"}
ROUND = [digit * 10.0**power for power in range(-5, 4) for digit in (1, 3)]


def curves(results: Results, stem: Path, *, attack: str) -> None:
    table = results.measured("attacks")
    if (table := table[table.attack == attack]).empty:
        blank(results, stem, "Not tested: these models do not know the classes of this data set.")
        return
    table = table.assign(sem=np.sqrt(table.accuracy * (100 - table.accuracy) / table.images))
    by = ["model", "norm", "epsilon", *(["sigma"] if attack == "noise" else [])]
    numbers, note = mean_over_seeds(results, table, by, "accuracy", "images")

    sheet = Sheet(results, f"Accuracy under {TITLES[attack]}", height=3.3)
    panels = sheet.panels(1, numbers.norm.nunique(), sharey=True)[0]
    for axes, (norm, rows) in zip(panels, numbers.groupby("norm"), strict=True):
        for model, curve in rows.groupby("model", sort=False):
            band(axes, curve.epsilon, curve, label=model, **sheet.styles[model])
        axes.set(xlabel=f"ε ({NORMS[norm]} norm, pixels in [0, 1])", ylabel="Top-1 accuracy (%)")
        axes.axhline(100 / len(next(iter(results.records.values())).data.classes), label="chance", **REFERENCE)
        axes.label_outer()
        _epsilon_axis(axes, rows)
    panels[0].set_ylim(bottom=0)
    sheet.legend()
    sheet.save(stem, numbers, [note, *_notes(results, table, attack)])


def _epsilon_axis(axes: Axes, rows: pd.DataFrame) -> None:
    grid = np.unique(rows.epsilon)
    _logarithmic_with_zero(axes, grid, 1)
    if "sigma" in rows:
        top = axes.twiny()
        _logarithmic_with_zero(top, grid, rows.sigma.max() / grid[-1])
        top.spines.top.set_visible(True)
        top.set_xlabel("σ of each pixel, before clipping")


def _logarithmic_with_zero(axes: Axes, grid: np.ndarray, unit: float) -> None:
    axes.set_xscale("symlog", linthresh=grid[1], linscale=0.1 * np.log10(grid[-1] / grid[1]))
    axes.set_xlim(-0.2 * grid[1], 1.1 * grid[-1])
    ticks = [0, *(tick for tick in ROUND if 0.999 * grid[1] <= tick / unit <= 1.001 * grid[-1])]
    axes.set_xticks(np.divide(ticks, unit), list(map(_short, ticks)))
    axes.minorticks_off()


def _short(value: float) -> str:
    return str(np.format_float_positional(value, precision=3, fractional=False, trim="-"))


def _notes(results: Results, table: pd.DataFrame, attack: str) -> list[str]:
    notes = [f"{counted(table.images.max(), 'validation image')}; ε is the norm over the whole image."]
    steps = results.inputs.measurements["attacks"].settings["steps"]
    if attack == "pgd" and steps:
        notes.append(f"PGD took {counted(steps, 'step')}, not Foolbox's default number.")
    for model in results.pretrained:
        knows = model in set(table.model)
        notes.append(
            f"{model} {'chooses among' if knows else 'is left out: it does not know'} this data set's classes."
        )
    for model, rows in table.groupby("model", sort=False):
        if points := int((rows.invalid > 0).sum()):
            notes.append(f"{model}: {counted(points, 'point')} left out for gradients or outputs that were not finite.")
        if most := rows.zero_gradient.max():
            notes.append(f"{model}: a zero gradient stopped the attack on up to {counted(most, 'image')}.")
    return notes
