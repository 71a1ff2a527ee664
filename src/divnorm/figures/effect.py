"""What divisive normalization does to each base model's accuracy: at the end, and by epoch."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from divnorm.figures.curves import whole_numbers
from divnorm.figures.sheet import Sheet, blank, label_edges
from divnorm.figures.style import MEAN, PAPER, SEED, WITH_INTERVAL
from divnorm.results.paired import mean_differences, paired_by_seed
from divnorm.results.reader import Results, stacked
from divnorm.results.record import AUGMENTED, CLEAN
from divnorm.results.scores import ABOUT_AUGMENTED, about_draws
from divnorm.spec.families import FAMILIES, Norms
from divnorm.spec.published import PUBLISHED

# Each base model, and the same with divisive normalization.
PAIRS: dict[Norms, Norms] = {base: ("divisive", *base) for base in [(), *((name,) for name in FAMILIES)]}
CHANGE = "Change in validation\naccuracy (points)"
NO_PAIR = "No model learned both with and without divisive normalization."
METHOD = (
    "Paired by seed; intervals are Student's t. The paper's values are for full width and 90 epochs, and on CIFAR-100 "
    "for augmented images."
)
BY_EPOCH = (
    "The validation images are clean. Each interval is for its epoch alone, and needs two seeds. All but the last may "
    "run off the axis."
)


def at_the_end(results: Results, stem: Path) -> None:
    clean, augmented = (_differences(results, _final(results, field), []) for field in (CLEAN, AUGMENTED))
    if clean.empty:
        blank(results, stem, NO_PAIR)
        return
    bases = list(clean.base.unique())
    sheet = Sheet(results, f"The effect of divisive normalization on {results.inputs.dataset}", height=2.9)
    shown = {} if augmented.empty else {"Augmented images, as in the paper": augmented}
    shown["Clean images"] = clean
    panels, _ = sheet.grid(len(shown), len(shown), narrow=1, sharey=True)
    for axes, (title, rows) in zip(panels, shown.items(), strict=True):
        _marks(axes, rows, bases)
        axes.set_title(title)
    label_edges(panels, y=CHANGE)
    sheet.legend()
    keys = ["base", "model", "seed"]
    augmented = augmented.reindex(columns=clean.columns).drop(columns="paper").astype(clean.dtypes[keys])
    numbers = clean.merge(augmented, how="left", on=keys, suffixes=("", "_augmented"))
    sheet.save(stem, numbers, [METHOD, *([] if augmented.empty else [ABOUT_AUGMENTED, about_draws(results)])])


def _final(results: Results, field: str) -> pd.DataFrame:
    rows = [(run.model, run.seed, getattr(results.records[run.id], field)) for run in results.learned]
    return pd.DataFrame(rows, columns=["model", "seed", "value"]).astype({"value": float})


def _marks(axes: Axes, rows: pd.DataFrame, bases: list[str]) -> None:
    means = rows.drop_duplicates("base")
    axes.axhline(0, color="0.3", linewidth=0.6, zorder=0)
    seeds: dict[str, Any] = {"color": SEED, "size": 3.5, "warn_thresh": 1, "label": "one seed"}
    sns.swarmplot(rows, x="base", y="difference", order=bases, ax=axes, **seeds)
    mark: dict[str, Any] = {"linestyle": "", "markersize": 4.5}
    if len(known := means.dropna(subset="low")):  # a mean without its bar would look the most certain
        x, reach = known.base.map(bases.index) + 0.22, (known.high - known.low) / 2
        axes.errorbar(x, known.mean_difference, reach, marker="s", color=MEAN, capsize=2, label=WITH_INTERVAL, **mark)
    if means.paper.notna().any():
        axes.plot(means.base.map(bases.index) + 0.42, means.paper, marker="D", color=PAPER, label="the paper", **mark)
    axes.set_xticks(np.arange(len(bases)) + 0.2, bases)
    axes.set(xlim=(-0.4, len(bases) - 0.3), xlabel="Added to")
    axes.legend().remove()


def by_epoch(results: Results, stem: Path) -> None:
    history = results.histories().reindex(columns=["model", "seed", "epoch", CLEAN]).rename(columns={CLEAN: "value"})
    numbers = _differences(results, history.query("epoch > 0"), ["epoch"])
    if (numbers := numbers.sort_values("epoch", kind="stable", ignore_index=True)).empty:
        blank(results, stem, NO_PAIR)
        return
    count = numbers.base.nunique()
    title = f"The effect of divisive normalization on {results.inputs.dataset}, by epoch"
    sheet = Sheet(results, title, height=2.9 if count <= 3 else 2.2)
    panels, spare = sheet.grid(count, min(count, 3), sharey=True)
    for axes, (base, rows) in zip(panels, numbers.groupby("base", sort=False), strict=True):
        _curves(axes, rows)
        axes.set(title=f"Added to {base}", xlabel="Epoch")
    label_edges(panels, y=CHANGE)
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


def _differences(results: Results, accuracy: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each base model, a row for each seed. `accuracy` has the columns `model`, `seed`, `value` and `by`."""
    published, tables = PUBLISHED.get(results.inputs.part, {}), []
    for without, with_divisive in PAIRS.items():
        pair = results.name_of(with_divisive) or "", results.name_of(without) or ""
        seeds = paired_by_seed(accuracy.assign(quantity="accuracy"), by, pair).dropna(subset="difference")
        means = mean_differences(seeds, by).rename(columns={"difference": "mean_difference"})
        paper = published[with_divisive].validation - published[without].validation if without in published else np.nan
        tables.append(seeds.merge(means, on=["model", *by]).assign(base=pair[1], paper=round(paper, 2)))
    return stacked(tables)[["base", "model", "seed", "difference", "mean_difference", "low", "high", "paper", *by]]
