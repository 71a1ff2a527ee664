"""What divisive normalization does to each base model's accuracy: at the end, and by epoch."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from divnorm.analysis.statistics import mean_with_interval
from divnorm.figures.curves import whole_numbers
from divnorm.figures.sheet import Sheet, blank
from divnorm.results.reader import Results, stacked
from divnorm.spec.families import FAMILIES, Norms
from divnorm.spec.published import PUBLISHED

# Each base model, and the same with divisive normalization.
PAIRS: dict[Norms, Norms] = {base: ("divisive", *base) for base in [(), *((name,) for name in FAMILIES)]}
SEED, MEAN, PAPER = "#5aa9e6", "#0f4c9c", "#c2510a"
NO_PAIR = "No model learned both with and without divisive normalization."
METHOD = "Paired by seed, with t intervals. The paper's values are for full width and 90 epochs."
BY_EPOCH = "Each interval is for its epoch alone, and needs two seeds. All but the last may run off the axis."


def at_the_end(results: Results, stem: Path) -> None:
    accuracy = {(run.model, run.seed): results.records[run.id].validation_accuracy or 0 for run in results.learned}
    numbers = stacked(list(_differences(results, accuracy)))
    if numbers.empty:
        blank(results, stem, NO_PAIR)
        return
    sheet = Sheet(results, f"The effect of divisive normalization on {results.inputs.dataset}", height=2.9)
    axes, means = sheet.panels(1, 1)[0, 0], numbers.drop_duplicates("base")
    axes.axhline(0, color="0.3", linewidth=0.6, zorder=0)
    sns.swarmplot(numbers, x="base", y="difference", color=SEED, size=4, warn_thresh=1, label="one seed", ax=axes)
    x, reach = np.arange(len(means)), (means.high - means.low) / 2
    mark: dict[str, Any] = {"linestyle": "", "markersize": 4.5}
    axes.errorbar(
        x + 0.2,
        means.mean_difference,
        reach,
        marker="s",
        color=MEAN,
        capsize=3,
        label="mean, 95% interval",
        **mark,
    )
    if means.paper.notna().any():
        axes.plot(x + 0.33, means.paper, marker="D", color=PAPER, label="the paper", **mark)
    axes.set_xticks(x + 0.1, means.base)
    axes.set(xlim=(-0.4, len(x) - 0.4), xlabel="Added to", ylabel="Change in validation accuracy (points)")
    axes.legend().remove()
    sheet.legend()
    sheet.save(stem, numbers, [METHOD])


def by_epoch(results: Results, stem: Path) -> None:
    history = results.histories()
    epochs = history.query("epoch > 0").groupby("epoch") if len(history) else ()
    tables = [
        table.assign(epoch=epoch)
        for epoch, rows in epochs
        for table in _differences(results, rows.set_index(["model", "seed"]).validation_accuracy.to_dict())
    ]
    if (numbers := stacked(tables)).empty:
        blank(results, stem, NO_PAIR)
        return
    count = numbers.base.nunique()
    title = f"The effect of divisive normalization on {results.inputs.dataset}, by epoch"
    sheet = Sheet(results, title, height=2.9 if count <= 3 else 2.2)
    panels, spare = sheet.grid(count, min(count, 3), sharey=True)
    for axes, (base, rows) in zip(panels, numbers.groupby("base", sort=False), strict=True):
        _curves(axes, rows)
        axes.set(title=f"Added to {base}", xlabel="Epoch")
    for axes in panels[::3]:
        axes.set_ylabel("Change in validation\naccuracy (points)")
    panels[0].set_ylim(range_of_curves(numbers))
    sheet.legend(inside=spare)
    sheet.save(stem, numbers, [METHOD, BY_EPOCH])


def range_of_curves(numbers: pd.DataFrame) -> tuple[float, float]:
    """Of the intervals, only the last must fit: with few seeds an early one can be 100 points wide."""
    last = numbers[numbers.epoch == numbers.groupby("base").epoch.transform("max")]
    shown = [0, *numbers.difference, *numbers.paper, *last.low, *last.high]
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = max(high - low, 1) / 20
    return low - margin, high + margin


def _curves(axes: Axes, rows: pd.DataFrame) -> None:
    means = rows.drop_duplicates("epoch")
    marker = "o" if len(means) <= 12 else None
    axes.axhline(0, color="0.3", linewidth=0.6, zorder=0)
    if rows.seed.nunique() > 1:
        for _, own in rows.groupby("seed"):
            axes.plot(own.epoch, own.difference, color=SEED, linewidth=0.6, label="one seed")
        axes.fill_between(means.epoch, means.low, means.high, color=MEAN, alpha=0.15, linewidth=0, label="95% interval")
    label = "mean" if rows.seed.nunique() > 1 else "the only seed"
    axes.plot(means.epoch, means.mean_difference, color=MEAN, marker=marker, label=label)
    if means.paper.notna().any():
        axes.axhline(means.paper.iloc[0], color=PAPER, linestyle="--", label="the paper, at its end")
    whole_numbers(axes)


def _differences(results: Results, accuracy: Mapping[Any, float]) -> Iterator[pd.DataFrame]:
    """For each base model, a row for each seed. `accuracy` is by model and seed."""
    published = PUBLISHED.get(results.inputs.part, {})
    for without, with_divisive in PAIRS.items():
        base, model = results.name_of(without), results.name_of(with_divisive)
        if seeds := [seed for name, seed in accuracy if name == model and (base, seed) in accuracy]:
            differences = [accuracy[model, seed] - accuracy[base, seed] for seed in seeds]
            mean, low, high = mean_with_interval(differences)
            paper = (
                published[with_divisive].validation - published[without].validation if without in published else np.nan
            )
            summary = {"mean_difference": mean, "low": low, "high": high, "paper": round(paper, 2)}
            yield pd.DataFrame({"base": base, "model": model, "seed": seeds, "difference": differences, **summary})
