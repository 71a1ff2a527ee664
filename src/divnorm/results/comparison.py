"""Two models' final validation accuracies, paired by seed, as a row of a table with its caveats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from divnorm.results.paired import mean_differences, paired_by_seed
from divnorm.results.record import AUGMENTED, CLEAN, Record

HEADER = ["Data set", "Model", "Baseline", "Seeds", "Model (%)", "Baseline (%)", "Difference", "95% interval"]
AUGMENTED_HEADER = "On augmented images"
_INTERVALS = (
    "The 95% intervals are from Student's t, need two seeds with unequal differences, and are not corrected for their "
    "number."
)
METHOD = (
    "The model's accuracy on clean validation images after the last epoch, less the baseline's, paired by seed. "
    + _INTERVALS
)
PAIRED = f"The model's value less the baseline's, paired by seed. {_INTERVALS}"
FAILED = "*"  # marks a mean that includes a run which failed to learn


@dataclass(frozen=True)
class Comparison:
    dataset: str  # its title
    model: str
    baseline: str
    runs: Mapping[int, Record]  # by seed
    baseline_runs: Mapping[int, Record]

    @cached_property
    def _paired(self) -> pd.DataFrame:
        """The two models may have the same name, in two studies."""
        sides = {"model": self.runs, "baseline": self.baseline_runs}
        runs = [(side, seed, run) for side, own in sides.items() for seed, run in own.items()]
        rows = [(side, seed, score, getattr(run, score)) for score in (CLEAN, AUGMENTED) for side, seed, run in runs]
        values = pd.DataFrame(rows, columns=["model", "seed", "quantity", "value"]).astype({"value": float})
        pretrained = {side for side, _, run in runs if run.pretrained}
        failed = {(side, seed) for side, seed, run in runs if run.status != "learned"}
        return paired_by_seed(values, [], list(sides), pretrained, failed).sort_values("seed")

    @property
    def pairs(self) -> dict[int, list[Record]]:
        """By seed. A pretrained model has only seed 0."""
        both = self.runs, self.baseline_runs
        return {seed: [runs[seed if seed in runs else 0] for runs in both] for seed in self._paired.seed}

    def seeds(self, score: str = CLEAN) -> pd.DataFrame:
        """The rows of `paired_by_seed` in which both runs have this score."""
        return self._paired[self._paired.quantity == score].dropna(subset="difference")

    def row(self) -> dict[str, Any]:
        seeds = self.seeds()
        return {
            "dataset": self.dataset,
            "model": self.model,
            "baseline": self.baseline,
            "n": len(seeds),
            "left_out": len(self.pairs) - len(seeds),
            **self._numbers(CLEAN),
            "by_seed": "; ".join(f"{each.seed}: {each.difference:+.6g}" for each in seeds.itertuples()),
            "failed": int(seeds.has_failed.sum()),
            "baseline_failed": int(seeds.has_failed_of_baseline.sum()),
            **{f"{name}_augmented": value for name, value in self._numbers(AUGMENTED).items()},
            "synthetic": any(run.data.generated for run in self.runs.values()),
        }

    def _numbers(self, score: str) -> dict[str, float]:
        seeds = self.seeds(score)
        mean = mean_differences(seeds, []).reindex([0])  # without a seed, a row of NaN
        accuracies = {"accuracy": seeds.value.mean(), "baseline_accuracy": seeds.value_of_baseline.mean()}
        return accuracies | {name: float(mean[name].iloc[0]) for name in ("difference", "low", "high")}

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
        pairs, counted = self.pairs, self.seeds().seed.tolist()
        if lost := [str(seed) for seed in pairs if seed not in counted]:
            yield f"{about} leaves out seed {', '.join(lost)}, where a run diverged or has no accuracy."
        for side, name in enumerate((self.model, self.baseline)):
            for status, fault in (("failed_to_learn", "failed to learn"), ("diverged", "overflows")):
                if own := [str(seed) for seed in counted if pairs[seed][side].status == status]:
                    yield f"{FAILED} {about} includes seed {', '.join(own)}, where {name} {fault}."
        if len(self.seeds(AUGMENTED)) and any(
            one.settings.augmentation != other.settings.augmentation for one, other in pairs.values()
        ):
            yield f"{about}: each model's augmented images follow its own training, so the two sets differ."
        trained = [pair for pair in pairs.values() if not any(run.pretrained for run in pair)]
        if any(one.arithmetic != other.arithmetic for one, other in trained):
            yield f"{about}: the two of a pair were not always trained with the same precision and device."


def table_of(comparisons: Sequence[Comparison]) -> list[list[str]]:
    """The header and a row for each. The last column is there only if some data set has that score."""
    rows = [[*HEADER, AUGMENTED_HEADER], *(each.cells() for each in comparisons)]
    return rows if any(len(each.seeds(AUGMENTED)) for each in comparisons) else [row[:-1] for row in rows]
