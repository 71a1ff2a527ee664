"""Two models' final validation accuracies, or any of their measurements, paired by seed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from divnorm.analysis.statistics import mean_with_interval
from divnorm.results.record import AUGMENTED, CLEAN, Record

HEADER = ["Data set", "Model", "Baseline", "Seeds", "Model (%)", "Baseline (%)", "Difference", "95% interval"]
AUGMENTED_HEADER = "On augmented images"
METHOD = (
    "The model's accuracy on clean validation images after the last epoch, less the baseline's, paired by seed. The "
    "intervals are from Student's t, need two seeds, and are not corrected for their number."
)
FAILED = "*"  # marks a mean that includes a run which failed to learn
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

    def accuracies(self, score: str = CLEAN) -> dict[int, tuple[float, float]]:
        """Of the seeds on which both have one. Leaving out a run that failed to learn would flatter its model."""
        found = {seed: (getattr(one, score), getattr(other, score)) for seed, (one, other) in self.pairs.items()}
        return {seed: both for seed, both in found.items() if None not in both}

    def differences(self, score: str = CLEAN) -> dict[int, float]:
        return {seed: one - other for seed, (one, other) in self.accuracies(score).items()}

    @property
    def failed(self) -> list[list[int]]:
        """The seeds that count on which the model failed to learn, and those on which the baseline did."""
        counted = {seed: self.pairs[seed] for seed in self.accuracies()}
        return [[seed for seed, pair in counted.items() if pair[side].status != "learned"] for side in (0, 1)]

    def row(self) -> dict[str, Any]:
        differences = self.differences()
        return {
            "dataset": self.dataset,
            "model": self.model,
            "baseline": self.baseline,
            "n": len(differences),
            "left_out": len(self.pairs) - len(differences),
            **self._numbers(CLEAN),
            "by_seed": "; ".join(f"{seed}: {value:+.6g}" for seed, value in differences.items()),
            **dict(zip(("failed", "baseline_failed"), map(len, self.failed), strict=True)),
            **{f"{name}_augmented": value for name, value in self._numbers(AUGMENTED).items()},
            "synthetic": any(run.data.generated for run in self.runs.values()),
        }

    def _numbers(self, score: str) -> dict[str, float]:
        means = [fmean(each) for each in zip(*self.accuracies(score).values(), strict=True)] or [math.nan] * 2
        numbers = *means, *mean_with_interval(list(self.differences(score).values()))
        return dict(zip(("accuracy", "baseline_accuracy", "difference", "low", "high"), numbers, strict=True))

    def cells(self) -> list[str]:
        """Under HEADER, and then under AUGMENTED_HEADER."""
        row = self.row()
        seeds = f"{row['n']} of {len(self.pairs)}" if row["left_out"] else str(row["n"])
        numbers = [f"{row[f'{side}accuracy']:.2f}" + FAILED * bool(row[f"{side}failed"]) for side in ("", "baseline_")]
        numbers += [f"{row['difference']:+.2f}", f"{row['low']:+.2f} to {row['high']:+.2f}"]
        interval = f" ({row['low_augmented']:+.2f} to {row['high_augmented']:+.2f})"
        numbers.append(f"{row['difference_augmented']:+.2f}" + ("" if "nan" in interval else interval))
        return [self.dataset, self.model, self.baseline, seeds, *("–" if "nan" in text else text for text in numbers)]

    def caveats(self) -> Iterator[str]:
        about = f"{self.model} against {self.baseline} on {self.dataset}"
        if lost := [str(seed) for seed in self.pairs if seed not in self.accuracies()]:
            yield f"{about} leaves out seed {', '.join(lost)}, where a run diverged or has no accuracy."
        for side, (name, seeds) in enumerate(zip((self.model, self.baseline), self.failed, strict=True)):
            for status, fault in (("failed_to_learn", "failed to learn"), ("diverged", "overflows")):
                if own := [str(seed) for seed in seeds if self.pairs[seed][side].status == status]:
                    yield f"{FAILED} {about} includes seed {', '.join(own)}, where {name} {fault}."
        if self.accuracies(AUGMENTED) and any(
            one.settings.augmentation != other.settings.augmentation for one, other in self.pairs.values()
        ):
            yield f"{about}: each model's augmented images follow its own training, so the two sets differ."
        trained = [pair for pair in self.pairs.values() if not any(run.pretrained for run in pair)]
        if any(one.arithmetic != other.arithmetic for one, other in trained):
            yield f"{about}: the two of a pair were not always trained with the same precision and device."


def table_of(comparisons: Sequence[Comparison]) -> list[list[str]]:
    """The header and a row for each. The last column is there only if some data set has that score."""
    rows = [[*HEADER, AUGMENTED_HEADER], *(each.cells() for each in comparisons)]
    return rows if any(each.accuracies(AUGMENTED) for each in comparisons) else [row[:-1] for row in rows]


def paired_differences(
    values: pd.DataFrame,
    by: list[str],
    pair: Sequence[str],
    pretrained: Collection[str] = (),
    failed: Collection[tuple[str, int]] = (),
) -> pd.DataFrame:
    """A row for each of `summarise`'s numbers that both models have. A pretrained one is set against each seed.

    `failed` has the model and seed of each run that failed to learn.
    """
    if values.empty:
        return values
    model, baseline = pair
    keys, known = ["quantity", *by], values.dropna(subset="value")
    known = known.assign(failed=[run in failed for run in zip(known.model, known.seed, strict=True)])
    seeded = ["seed"] if {model, baseline}.isdisjoint(pretrained) else []
    one, other = (known[known.model == name][[*keys, *seeded, "value", "failed"]] for name in (model, baseline))
    rows = []
    for key, both in one.merge(other, on=[*keys, *seeded]).groupby(keys, sort=False, dropna=False):
        difference, low, high = mean_with_interval((both.value_x - both.value_y).tolist())
        row = {"model": model, "baseline": baseline, **dict(zip(keys, key, strict=True))}
        row |= {"difference": difference, "low": low, "high": high, "n": len(both)}
        rows.append(row | {"runs_failed": int(both.failed_x.sum() + both.failed_y.sum())})
    return pd.DataFrame(rows)
