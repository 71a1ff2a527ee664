"""Which comparisons still hold when the models' names are shuffled within each seed? Their notes must say so."""

from copy import copy
from functools import cache

import numpy as np
import pytest
from made_up import MadeUp

from divnorm.claims.judge import judge
from divnorm.claims.table import CLAIMS, HOLDS_SHUFFLED

pytestmark = pytest.mark.xdist_group("claims")
SHUFFLES = 8


def shuffled(results, models, rng):
    """Each run of these models gets the files and the outcome of another of its seed."""
    instead = {}
    for seed in range(3):
        runs = [run for run in results.inputs.runs if run.seed == seed and run.norms in models]
        instead |= {run.id: runs[other] for run, other in zip(runs, rng.permutation(len(runs)), strict=True)}
    mixed = copy(results)
    mixed.read = lambda run, *file: results.read(instead.get(run.id, run), *file)
    mixed.records = {
        name: record.model_copy(update={"status": results.records[instead[name].id].status})
        if name in instead
        else record
        for name, record in results.records.items()
    }
    return mixed


def test_the_comparisons_that_survive_shuffling_are_marked():
    planted, rng, held = cache(lambda source: MadeUp(source, 1, seeds=3)), np.random.default_rng(0), []
    claims = [claim for claim in CLAIMS if not claim.id.endswith("-cifar")]
    claims = [claim for claim in claims if claim.statistic.of is not np.column_stack]  # those compare no models
    for claim in claims:
        results, models = planted(claim.statistic.quantity.evidence), claim.statistic.models
        tries = (judge(claim, shuffled(results, models, rng))["by_interval"] for _ in range(SHUFFLES))
        if all(outcome == "reproduced" for outcome in tries):
            held.append(claim.id)
    assert held == [claim.id for claim in claims if HOLDS_SHUFFLED in claim.aside]
