"""One claim's interval, from the runs of a study."""

import math
import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from divnorm.claims.claim import Claim, NotTested, SeedResults, Statistic
from divnorm.claims.resampling import RESAMPLES, Bootstrap
from divnorm.claims.verdict import Interval, interval, over_resamples
from divnorm.results.inputs import RunRef
from divnorm.results.paired import ComparisonEstimates, over_seeds
from divnorm.results.reader import Results
from divnorm.spec.families import Norms

BySeed = dict[int, list[RunRef]]


@dataclass(frozen=True)
class ClaimEstimate:
    interval: Interval
    over: str
    comparisons: int
    lacking: int  # comparisons that have no value
    of_one_seed: int  # comparisons that rest on a single seed
    seeds: int  # the fewest that a comparison has
    agreeing: tuple[int, int]  # the values of single seeds that lie in the claimed range, and all of them
    shown: int  # which of the comparisons is shown
    spread: float = math.nan  # the standard deviation over seeds of the comparison that is shown


def evaluate(claim: Claim, results: Results, *, sweep: bool) -> ClaimEstimate:
    """Each comparison is judged over seeds if it has two, and else within its one."""
    statistic, resampled = claim.statistic, claim.statistic.quantity.resampled
    runs = [_usable(results, model, sweep) for model in statistic.models]
    seeds = sorted({seed for each in runs for seed in each})
    values = _comparisons(statistic, results, runs, seeds, Bootstrap(0))
    counts = np.isfinite(values).sum(axis=0)
    known, several, single = counts > 0, counts > 1, counts == 1
    if not known.any():
        raise NotTested("What it needs could not be measured, or its models learned on no common seed.")
    tally = len(counts), int((~known).sum()), int(single.sum()), int(counts[known].min())
    agreeing = int(claim.claimed.holds(values).sum()), int(counts.sum())
    if statistic.quantity.is_maximum:
        largest = float(np.nanmax(values))
        seen = sum(run.norms in statistic.models for run in results.learned)
        shown = int(np.nanargmax(values)) % len(counts)
        return ClaimEstimate(Interval(largest, largest, largest, seen), resampled, *tally, agreeing, shown)

    estimates = ComparisonEstimates(*np.full((3, len(counts)), np.nan))
    _fill(estimates, several, over_seeds(values[:, several]))
    for seed, of_seed in zip(seeds, values, strict=True):
        if (own := single & np.isfinite(of_seed)).any():
            bootstrap = Bootstrap(RESAMPLES)
            resamples = _comparisons(statistic, results, runs, [seed], bootstrap)
            _fill(estimates, own, over_resamples(resamples[:, own], min(bootstrap.sizes)))
    estimates = ComparisonEstimates(*(column[known] for column in estimates))
    over = " or ".join(name for name, used in (("seeds", several), (resampled, single)) if used.any())
    found = interval(estimates, claim.claimed)
    if statistic.is_correlation:
        found = found._replace(low=max(found.low, -1), high=min(found.high, 1))
    shown = int(np.argmax(estimates.value == found.estimate))
    spread = estimates.error[shown] * math.sqrt(estimates.n[shown]) if several[known][shown] else math.nan
    return ClaimEstimate(found, over, *tally, agreeing, int(np.flatnonzero(known)[shown]), float(spread))


def _fill(estimates: ComparisonEstimates, where: np.ndarray, found: ComparisonEstimates) -> None:
    for column, values in zip(estimates, found, strict=True):
        column[where] = values


def _usable(results: Results, model: Norms, sweep: bool) -> BySeed:
    """In the sweep, failed runs are evidence too."""
    if (name := results.name_of(model)) is None:
        if results.inputs.planned_runs:
            raise NotTested(f"No run of {name_of(model)} is ready.")
        raise NotTested(f"The {'sweep' if sweep else 'study'} has no {name_of(model)}.")
    by_seed = defaultdict(list)
    for run in results.inputs.runs if sweep else results.learned:
        if run.model == name:
            by_seed[run.seed].append(run)
    if not by_seed:
        raise NotTested(f"No run of {name} learned.")
    return by_seed


def name_of(model: Norms) -> str:
    return "".join(norm.capitalize() for norm in model).replace("Lrn", "LRN") or "NoNorm"


def _comparisons(
    statistic: Statistic, results: Results, runs: list[BySeed], seeds: list[int], bootstrap: Bootstrap
) -> np.ndarray:
    """(seeds or resamples, comparisons). A model's missing seed is NaN in the comparisons that it is part of."""
    quantities = []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN is counted, and named in the note
        for own in runs:
            found = {
                seed: statistic.quantity.of(SeedResults(results, own[seed], bootstrap))
                for seed in [seed for seed in seeds if seed in own] or [min(own)]
            }
            missing = np.full_like(next(iter(found.values())), np.nan)
            quantities.append(np.concatenate([found.get(seed, missing) for seed in seeds]))
        values = statistic.of(quantities).reshape(len(quantities[0]), -1)
    # Rounded, or a tie would fall to either side with the order in which the processor sums.
    return np.where(np.isfinite(values), values.round(10), np.nan)
