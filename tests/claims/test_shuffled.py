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
OWN = "status", "validation_accuracy", "validation_accuracy_augmented"


def shuffled(results, models, rng):
    """Each run of these models gets the files and the outcome of another of its seed."""
    instead = {}
    for seed in range(3):
        runs = [run for run in results.inputs.runs if run.seed == seed and run.norms in models]
        instead |= {run.id: runs[other] for run, other in zip(runs, rng.permutation(len(runs)), strict=True)}
    mixed = copy(results)
    mixed.read = lambda run, *file: results.read(instead.get(run.id, run), *file)
    mixed.records = {
        name: record.model_copy(update={field: getattr(results.records[instead[name].id], field) for field in OWN})
        if name in instead
        else record
        for name, record in results.records.items()
    }
    return mixed


def _compares_models(claim):
    return (
        claim.is_judged and claim.id[:2] not in ("S2", "S3", "M3", "M5", "G1") and claim.id not in ("G2e", "G2f", "G2g")
    )


def test_the_comparisons_that_survive_shuffling_are_marked():
    planted, rng, held = cache(lambda source: MadeUp(source, 1, seeds=3)), np.random.default_rng(0), []
    claims = [claim for claim in CLAIMS if not claim.id.endswith("-cifar")]
    claims = [claim for claim in claims if _compares_models(claim)]
    for claim in claims:
        results, models = planted(claim.statistic.quantity.evidence), claim.statistic.models
        tries = (judge(claim, shuffled(results, models, rng))["by_interval"] for _ in range(SHUFFLES))
        if all(outcome == "reproduced" for outcome in tries):
            held.append(claim.id)
    assert held == [claim.id for claim in claims if HOLDS_SHUFFLED in claim.aside]
