"""The report's first picture: what divisive normalization does to each base model's accuracy."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from divnorm.figures.sheet import Sheet, blank
from divnorm.results.reader import Results
from divnorm.spec.published import PUBLISHED

BASES = (), ("batch",), ("group",), ("layer",)


def paired_differences(results: Results, stem: Path) -> None:
    numbers = _differences(results)
    if numbers.empty:
        blank(results, stem, "No model learned both with and without divisive normalization.")
        return
    sheet = Sheet(results, f"The effect of divisive normalization on {results.request.dataset}", height=2.9)
    axes = sheet.panels(1, 1)[0, 0]
    axes.axhline(0, color="0.3", linewidth=0.6, zorder=0)
    for x, (_, rows) in enumerate(numbers.groupby("base", sort=False)):
        mean, low, high, paper = rows.iloc[0][["mean_difference", "low", "high", "paper"]]
        spread = np.linspace(-0.24, -0.1, len(rows))
        axes.plot(x + spread, rows.difference, "o", color="#5aa9e6", markersize=4, label="one seed")
        error = None if np.isnan(low) else (high - low) / 2
        axes.errorbar(x, mean, error, fmt="s", color="#0f4c9c", markersize=4.5, capsize=3, label="mean, 95% interval")
        axes.plot(x + 0.17, paper, "D", color="#c2510a", markersize=4.5, label="the paper")
    bases = numbers.base.unique()
    axes.set_xticks(range(len(bases)), [f"added to {base}" for base in bases])
    axes.set(xlim=(-0.5, len(bases) - 0.5), ylabel="Change in validation accuracy (points)")
    sheet.legend()
    sheet.save(
        stem, numbers, ["Paired by seed, with t intervals. The paper's values are for full width and 90 epochs."]
    )


def _differences(results: Results) -> pd.DataFrame:
    """If a study has a model under two names, the first counts, as in the claims."""
    names = {norms: name for name, norms in reversed(results.norms.items())}
    accuracy = {(run.model, run.seed): results.records[run.id].validation_accuracy or 0 for run in results.learned}
    published, tables = PUBLISHED[results.request.part], []
    for norms in BASES:
        base, model = names.get(norms), names.get(("divisive", *norms))
        seeds = [seed for name, seed in accuracy if name == model and (base, seed) in accuracy]
        if base and model and seeds:
            differences = pd.Series([accuracy[model, seed] - accuracy[base, seed] for seed in seeds])
            mean, reach = differences.mean(), differences.sem() * stdtrit(len(seeds) - 1, 0.975)
            paper = published["divisive", *norms].validation - published[norms].validation
            summary = {"mean_difference": mean, "low": mean - reach, "high": mean + reach, "paper": round(paper, 2)}
            tables.append(
                pd.DataFrame({"base": base, "model": model, "seed": seeds, "difference": differences, **summary})
            )
    return pd.concat(tables) if tables else pd.DataFrame()
