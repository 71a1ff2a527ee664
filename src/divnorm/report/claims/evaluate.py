"""One claim's interval, from the runs of a study."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from divnorm.figures.families import Norms
from divnorm.report.claims.claim import Claim, NotTested, Observed, Statistic
from divnorm.report.claims.resampling import RESAMPLES, Bootstrap
from divnorm.report.claims.verdict import Estimates, Interval, interval, over_resamples, over_seeds
from divnorm.report.request import RunRef
from divnorm.report.results import Results

BySeed = dict[int, list[RunRef]]


@dataclass(frozen=True)
class Finding:
    interval: Interval
    over: str
    comparisons: int
    lacking: int  # comparisons that have no value


def evaluate(claim: Claim, results: Results, *, sweep: bool) -> Finding:
    """Over seeds if every comparison has two; else within the first seed that has all the models."""
    statistic = claim.statistic
    runs = [_usable(results, model, sweep) for model in statistic.models]
    seeds = sorted({seed for each in runs for seed in each})
    values = _comparisons(statistic, results, runs, seeds, Bootstrap(0))
    counts = np.isfinite(values).sum(axis=0)
    known = counts > 0
    if not known.any() or (statistic.combine and not known.all()):
        raise NotTested("What it needs could not be measured, or its models learned on no common seed.")
    estimates: Estimates
    if counts[known].min() > 1:
        estimates, over = over_seeds(values[:, known]), "seeds"
    else:
        seed, bootstrap = seeds[np.isfinite(values).sum(axis=1).argmax()], Bootstrap(RESAMPLES)
        values = _comparisons(statistic, results, runs, [seed], bootstrap)
        known = np.isfinite(values[0])
        estimates, over = over_resamples(values[:, known], min(bootstrap.sizes)), statistic.quantity.resampled
    return Finding(interval(estimates, claim.expected, statistic.combine), over, len(known), int((~known).sum()))


def _usable(results: Results, model: Norms, sweep: bool) -> BySeed:
    """If a study has a model under two names, the first counts. In the sweep, failed runs are evidence too."""
    name = next((name for name, norms in results.norms.items() if norms == model), None)
    if name is None:
        if results.request.planned_runs:
            raise NotTested(f"No run of {name_of(model)} is ready.")
        raise NotTested(f"The {'sweep' if sweep else 'study'} has no {name_of(model)}.")
    by_seed = defaultdict(list)
    for run in results.request.runs if sweep else results.learned:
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
    with np.errstate(invalid="ignore", divide="ignore"):
        for own in runs:
            found = {
                seed: statistic.quantity.of(Observed(results, own[seed], bootstrap))
                for seed in [seed for seed in seeds if seed in own] or [min(own)]
            }
            missing = np.full_like(next(iter(found.values())), np.nan)
            quantities.append(np.concatenate([found.get(seed, missing) for seed in seeds]))
        values = statistic.of(quantities).reshape(len(quantities[0]), -1)
    return np.where(np.isfinite(values), values, np.nan)
