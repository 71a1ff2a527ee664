"""Two models' final validation accuracies, or any of their measurements, paired by seed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from divnorm.analysis.statistics import mean_with_interval
from divnorm.results.record import Record

HEADER = ["Data set", "Model", "Baseline", "Seeds", "Model (%)", "Baseline (%)", "Difference", "95% interval"]
METHOD = (
    "The model's validation accuracy after the last epoch less the baseline's, paired by seed. The intervals are from "
    "Student's t, need two seeds, and are not corrected for their number."
)
PAIRED = (
    "The model's value less the baseline's, paired by seed. The 95% intervals are from Student's t, need two seeds, "
    "and are not corrected for their number."
)


@dataclass(frozen=True)
class Comparison:
    dataset: str  # its title
    model: str
    baseline: str
    runs: Mapping[int, Record]  # by seed
    baseline_runs: Mapping[int, Record]

    @property
    def pairs(self) -> dict[int, tuple[Record, Record]]:
        """A pretrained model has no seed, and is set against each."""
        both = self.runs, self.baseline_runs
        seeded = [set(runs) for runs in both if not any(run.pretrained for run in runs.values())] or [{0}]
        seeds = sorted(set.intersection(*seeded)) if all(both) else []
        first, second = ({seed: runs[seed if seed in runs else 0] for seed in seeds} for runs in both)
        return {seed: (first[seed], second[seed]) for seed in seeds}

    @property
    def accuracies(self) -> dict[int, tuple[float, float]]:
        """Of the seeds on which both learned."""
        return {
            seed: (one.validation_accuracy, other.validation_accuracy)
            for seed, (one, other) in self.pairs.items()
            if one.status == other.status == "learned"
            and one.validation_accuracy is not None
            and other.validation_accuracy is not None
        }

    @property
    def differences(self) -> dict[int, float]:
        return {seed: one - other for seed, (one, other) in self.accuracies.items()}

    def row(self) -> dict[str, Any]:
        difference, low, high = mean_with_interval(list(self.differences.values()))
        means = [fmean(each) for each in zip(*self.accuracies.values(), strict=True)] or [math.nan] * 2
        return {
            "dataset": self.dataset,
            "model": self.model,
            "baseline": self.baseline,
            "n": len(self.differences),
            "left_out": len(self.pairs) - len(self.differences),
            "accuracy": means[0],
            "baseline_accuracy": means[1],
            "difference": difference,
            "low": low,
            "high": high,
            "by_seed": "; ".join(f"{seed}: {value:+.6g}" for seed, value in self.differences.items()),
            "synthetic": any(run.data.generated for run in self.runs.values()),
        }

    def cells(self) -> list[str]:
        """Under HEADER."""
        row = self.row()
        seeds = f"{row['n']} of {len(self.pairs)}" if row["left_out"] else str(row["n"])
        numbers = [f"{row['accuracy']:.2f}", f"{row['baseline_accuracy']:.2f}", f"{row['difference']:+.2f}"]
        numbers.append(f"{row['low']:+.2f} to {row['high']:+.2f}")
        return [self.dataset, self.model, self.baseline, seeds, *("–" if "nan" in text else text for text in numbers)]

    def caveats(self) -> Iterator[str]:
        about = f"{self.model} against {self.baseline} on {self.dataset}"
        if lost := [str(seed) for seed in self.pairs if seed not in self.differences]:
            yield f"{about} leaves out seed {', '.join(lost)}, where one did not learn or has no accuracy."
        trained = [pair for pair in self.pairs.values() if not any(run.pretrained for run in pair)]
        if any(one.arithmetic != other.arithmetic for one, other in trained):
            yield f"{about}: the two of a pair were not always trained with the same precision and device."


def paired_differences(
    values: pd.DataFrame, by: list[str], pair: Sequence[str], pretrained: Collection[str] = ()
) -> pd.DataFrame:
    """A row for each of `summarise`'s numbers that both models have. A pretrained one is set against each seed."""
    if values.empty:
        return values
    model, baseline = pair
    keys, known = ["quantity", *by], values.dropna(subset="value")
    seeded = ["seed"] if {model, baseline}.isdisjoint(pretrained) else []
    one, other = (known[known.model == name][[*keys, *seeded, "value"]] for name in (model, baseline))
    rows = []
    for key, both in one.merge(other, on=[*keys, *seeded]).groupby(keys, sort=False, dropna=False):
        difference, low, high = mean_with_interval((both.value_x - both.value_y).tolist())
        row = {"model": model, "baseline": baseline, **dict(zip(keys, key, strict=True))}
        rows.append(row | {"difference": difference, "low": low, "high": high, "n": len(both)})
    return pd.DataFrame(rows)
