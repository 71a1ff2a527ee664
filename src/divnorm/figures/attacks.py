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
from divnorm.results.scores import telling_strengths
from divnorm.spec.published import EIGHT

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
    by = ["model", "norm", "epsilon", *(["sigma"] if attack == "noise" else [])]
    errors = np.sqrt(table.accuracy * (100 - table.accuracy) / table.images)
    numbers, note = mean_over_seeds(results, table.assign(sem=errors), by, "accuracy", "images")
    relative, _ = mean_over_seeds(results, _relative(table), by, "relative", "images")
    numbers = numbers.assign(relative=relative["mean"].to_numpy(), relative_sem=relative["sem"].to_numpy())
    classes = len(next(iter(results.records.values())).data.classes)
    judged = _judged_strengths(results, table, classes)
    numbers["judged"] = (numbers.norm == "l2") & numbers.epsilon.isin(judged)

    sheet = Sheet(results, f"Accuracy under {TITLES[attack]}", height=3.0)
    panels, _ = sheet.grid(2 * numbers.norm.nunique(), 2, narrow=1)
    for number, axes in enumerate(panels[2:]):
        axes.sharey(panels[number % 2])
    for left, right, (norm, rows) in zip(panels[::2], panels[1::2], numbers.groupby("norm"), strict=True):
        for model, curve in rows.groupby("model", sort=False):
            band(left, curve.epsilon, curve, label=model, **sheet.styles[model])
            shares = curve.assign(mean=curve.relative, sem=curve.relative_sem)
            band(right, curve.epsilon, shares, **sheet.styles[model])
        left.axhline(100 / classes, label="chance", **REFERENCE)
        if rows.judged.any():
            right.axvspan(0, judged[-1], color="0.93", zorder=0, linewidth=0, label="strengths that\nthe claims judge")
        for axes, quantity in ((left, "Top-1 accuracy (%)"), (right, "% of the model's clean accuracy")):
            axes.set(xlabel=f"ε ({NORMS[norm]} norm, pixels in [0, 1])", ylabel=quantity)
            _epsilon_axis(axes, rows)
    for axes in panels[:2]:
        axes.set_ylim(bottom=0)
    sheet.legend()
    sheet.save(stem, numbers, [note, *_notes(results, table, attack)])


def _relative(table: pd.DataFrame) -> pd.DataFrame:
    """Each accuracy in percent of the same run's on the same images without an attack, with the error of that ratio."""
    clean = table[table.epsilon == 0].set_index(["run", "norm"]).correct_by_image
    ratios = []
    for row in table.itertuples():
        before, after = (np.array(list(text)) == "y" for text in (clean[row.run, row.norm], row.correct_by_image))
        if np.isnan(row.accuracy) or not before.any():
            ratios.append((np.nan, np.nan))
        else:
            ratio = after.mean() / before.mean()
            ratios.append((100 * ratio, 100 * np.std(after - ratio * before) / before.mean() / np.sqrt(len(before))))
    return table.assign(**dict(zip(("relative", "sem"), np.transpose(ratios), strict=True)))


def _judged_strengths(results: Results, table: pd.DataFrame, classes: int) -> list[float]:
    """The claims look at the L2 attacks of the paper's eight models."""
    eight = [results.name_of(norms) for norms in EIGHT]
    return telling_strengths(table[table.model.isin(eight) & (table.norm == "l2")], classes)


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
