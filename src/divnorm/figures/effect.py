"""The report's first picture: what divisive normalization does to each base model's accuracy."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns

from divnorm.analysis.paired import mean_with_interval
from divnorm.figures.sheet import Sheet, blank
from divnorm.results.reader import Results
from divnorm.spec.families import CONTROL, FAMILIES, Norms
from divnorm.spec.published import PUBLISHED

# Each base model, and the same with divisive normalization.
PAIRS: dict[Norms, Norms] = {
    (): ("divisive",),
    CONTROL: ("divisive",),
    **{(name,): ("divisive", name) for name in FAMILIES},
}


def paired_differences(results: Results, stem: Path) -> None:
    numbers = _differences(results)
    if numbers.empty:
        blank(results, stem, "No model learned both with and without divisive normalization.")
        return
    sheet = Sheet(results, f"The effect of divisive normalization on {results.request.dataset}", height=2.9)
    axes, means = sheet.panels(1, 1)[0, 0], numbers.drop_duplicates("base")
    axes.axhline(0, color="0.3", linewidth=0.6, zorder=0)
    sns.swarmplot(numbers, x="base", y="difference", color="#5aa9e6", size=4, warn_thresh=1, label="one seed", ax=axes)
    x, reach = np.arange(len(means)), (means.high - means.low) / 2
    mark: dict[str, Any] = {"linestyle": "", "markersize": 4.5}
    axes.errorbar(
        x + 0.2,
        means.mean_difference,
        reach,
        marker="s",
        color="#0f4c9c",
        capsize=3,
        label="mean, 95% interval",
        **mark,
    )
    if means.paper.notna().any():
        axes.plot(x + 0.33, means.paper, marker="D", color="#c2510a", label="the paper", **mark)
    control = results.name_of(CONTROL)
    axes.set_xticks(x + 0.1, ["NoNorm with\nthe stabilizer" if base == control else base for base in means.base])
    axes.set(xlim=(-0.4, len(x) - 0.4), xlabel="Added to", ylabel="Change in validation accuracy (points)")
    axes.legend().remove()
    sheet.legend()
    sheet.save(
        stem, numbers, ["Paired by seed, with t intervals. The paper's values are for full width and 90 epochs."]
    )


def _differences(results: Results) -> pd.DataFrame:
    accuracy = {(run.model, run.seed): results.records[run.id].validation_accuracy or 0 for run in results.learned}
    published, tables = PUBLISHED.get(results.request.part, {}), []
    for without, with_divisive in PAIRS.items():
        base, model = results.name_of(without), results.name_of(with_divisive)
        if seeds := [seed for name, seed in accuracy if name == model and (base, seed) in accuracy]:
            differences = [accuracy[str(model), seed] - accuracy[str(base), seed] for seed in seeds]
            mean, low, high = mean_with_interval(differences)
            paper = (
                published[with_divisive].validation - published[without].validation if without in published else np.nan
            )
            summary = {"mean_difference": mean, "low": low, "high": high, "paper": round(paper, 2)}
            tables.append(
                pd.DataFrame({"base": base, "model": model, "seed": seeds, "difference": differences, **summary})
            )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
