"""Figure 27: shape bias on cue-conflict stimuli."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from divnorm.analysis.cue_conflict import shape_bias
from divnorm.figures.curves import mean_and_error
from divnorm.figures.sheet import Sheet, blank
from divnorm.results.reader import Results

MARKERS = "osD^v<>Ph*"
NOT_COVERED = "Not tested: the classes of these models do not cover the 16 categories of the cue-conflict stimuli."


def by_category(results: Results, stem: Path) -> None:
    decisions = results.measured("shape_bias")
    if decisions.empty:
        blank(results, stem, NOT_COVERED)
        return
    rows = [
        row for (model, _), run in decisions.groupby(["model", "seed"], sort=False) for row in _statistics(model, run)
    ]
    numbers = mean_and_error(pd.DataFrame(rows), ["model", "statistic", "category"], "percent")
    categories, models = sorted(set(decisions["shape"])), list(dict.fromkeys(numbers.model))

    sheet = Sheet(results, "Shape bias", height=max(2.8, 1.1 + 0.2 * len(categories)))
    left, right = sheet.panels(1, 2, width_ratios=[3, 1])[0]
    for number, (model, own) in enumerate(numbers.groupby("model", sort=False)):
        style, values = sheet.styles[model], own.set_index(["statistic", "category"])
        each = values.loc["shape_bias"].reindex(categories)
        y = np.arange(len(categories)) + 0.6 * ((number + 0.5) / len(models) - 0.5)
        left.errorbar(
            each["mean"],
            y,
            xerr=each["sem"].fillna(0),
            fmt=MARKERS[number % len(MARKERS)],
            color=style["color"],
            markersize=3.5,
            elinewidth=0.6,
            label=model,
        )
        left.axvline(values["mean"]["shape_bias", "pooled"], linewidth=0.9, **style)
        other = values.loc["other", "pooled"]
        right.bar_label(
            right.bar(number, other["mean"], yerr=other["sem"], color=style["color"]),
            fmt="%.0f",
            fontsize=6.5,
        )
    left.set_yticks(range(len(categories)), categories)
    left.set(
        xlabel="Shape / (shape + texture) decisions (%)",
        ylabel="Shape category",
        xlim=(-3, 103),
        ylim=(len(categories) - 0.5, -0.5),
    )
    left.hlines(np.arange(len(categories) - 1) + 0.5, -3, 103, color="0.92", linewidth=0.6, zorder=0)
    right.set_xticks(range(len(models)), models, rotation=90)
    right.set(ylabel="Decisions for neither (%)", ylim=(0, 100))
    sheet.legend()
    notes = [
        *_about_stimuli(results, decisions),
        "Lines pool all decisions. A category with no shape or texture decision has no mark.",
        "Bars are standard errors over seeds, where there are several.",
    ]
    sheet.save(stem, numbers, notes)


def _about_stimuli(results: Results, decisions: pd.DataFrame) -> list[str]:
    conflicts, seen = decisions[decisions["shape"] != decisions.texture], defaultdict(list)
    for model, rows in conflicts.groupby("model", sort=False):
        real = model in results.pretrained or not results.inputs.generated
        seen[f"{rows.stimulus.nunique():,} stimuli with a conflict{', of the 1,200 published' * real}."].append(model)
    notes = [f"{', '.join(models)}: {text}" if len(seen) > 1 else text for text, models in seen.items()]
    if untested := sorted({run.model for run in results.learned} - set(decisions.model)):
        notes.append(f"Not tested, since their classes do not cover the 16 categories: {', '.join(untested)}.")
    return notes


def _statistics(model: str, run: pd.DataFrame) -> list[dict[str, Any]]:
    pooled = shape_bias(run.response, run["shape"], run.texture)
    each = pd.Series(
        {shape: shape_bias(rows.response, rows["shape"], rows.texture).bias for shape, rows in run.groupby("shape")}
    )
    shares = {
        ("shape_bias", name): bias
        for name, bias in {**each, "pooled": pooled.bias, "mean of categories": each.mean()}.items()
    }
    shares["other", "pooled"] = pooled.other / sum(pooled) if sum(pooled) else np.nan
    return [
        {"model": model, "statistic": statistic, "category": category, "percent": 100 * share}
        for (statistic, category), share in shares.items()
    ]
