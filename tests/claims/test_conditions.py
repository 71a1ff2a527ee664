"""A verdict is given only where it is earned."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from helpers import ROOT, study
from hypothesis import given
from hypothesis import strategies as st
from made_up import MadeUp

from divnorm.claims.conditions import can_decide
from divnorm.claims.evaluate import evaluate
from divnorm.claims.judge import correct_for_their_number, judge
from divnorm.claims.sources import SOURCES
from divnorm.claims.table import CLAIMS
from divnorm.claims.verdict import Estimates, Expected, interval, over_seeds, p_value, verdict
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study

BY_ID = {claim.id: claim for claim in CLAIMS}
pytestmark = pytest.mark.xdist_group("claims")


def results_for(claim, sign=1, seeds=3, **options):
    return MadeUp(BY_ID[claim].statistic.quantity.source, sign, seeds=seeds, **options)


def assert_no_verdict(claim, results, reason):
    row = judge(BY_ID[claim], results)
    assert (row["by_interval"], row["verdict"], row["direction"]) == ("reproduced", "not tested", "agrees")
    assert reason in row["note"]


@pytest.mark.parametrize(("sign", "outcome"), [(1, ("reproduced", "agrees")), (-1, ("contradicted", "disagrees"))])
@pytest.mark.parametrize("claim", ["A1a", "A3b", "G1a", "S2a", "F3b"])
def test_an_earned_verdict_is_given(claim, sign, outcome):
    row = judge(BY_ID[claim], results_for(claim, sign))
    assert (row["verdict"], row["direction"]) == outcome


def test_it_needs_the_claims_own_data_set():
    results = results_for("A3b")
    results.request = results.request.model_copy(update={"dataset": "Imagenette"})
    assert_no_verdict("A3b", results, "says nothing of ImageNet")
    results = results_for("A1b")
    for record in results.records.values():
        record.data.training_images = 500
    assert_no_verdict("A1b", results, "not the standard CIFAR-100")


@pytest.mark.parametrize(
    ("claim", "options"), [("A1b", {"seeds": 1}), ("S3g", {"seeds": 2}), ("A1b", {"failed": [("Batch", 2)]})]
)
def test_it_needs_three_trainings(claim, options):
    row = judge(BY_ID[claim], results_for(claim, **options))
    assert row["verdict"] == "not tested" and "fewer than 3 trainings" in row["note"]


def test_it_needs_models_that_were_trained_alike():
    assert_no_verdict("A6a", results_for("A6a"), "trained differently (the stabilizer)")
    results = results_for("A1b")
    for run in results.request.runs:
        if run.model == "Batch":
            recipe = results.records[run.id].settings
            network = recipe.network.model_copy(update={"second_filter": 5})
            results.records[run.id].settings = recipe.model_copy(update={"network": network})
    assert_no_verdict("A1b", results, "trained differently (second_filter)")


def test_it_needs_trained_filters():
    results = results_for("F3b")
    for record in results.records.values():  # older runs, which are judged by their length
        record.settings = record.settings.model_copy(update={"epochs": 2})
    assert_no_verdict("F3b", results, "after 20,020 steps of the paper's 900,900")
    for likeness, expected in ((0.995, "not tested"), (0.98, "reproduced")):
        for record in results.records.values():
            record.likeness_to_initial_filters = likeness
        assert judge(BY_ID["F3b"], results)["verdict"] == expected


@pytest.mark.parametrize("model", ["NoNorm", "NoNormControl"])
def test_a_row_with_a_control_needs_trained_filters_in_both(model):
    results = results_for("F3a")
    for run in results.request.runs:
        results.records[run.id].likeness_to_initial_filters = 0.995 if run.model == model else 0.5
    assert_no_verdict("F3a", results, "barely trained")


def test_a_tie_is_not_broken_by_rounding():
    results = results_for("A1b")
    quantity = replace(
        BY_ID["A1b"].statistic.quantity, of=lambda run: np.array([0.1 + 0.2 if run.runs[0].norms[1:] else 0.3])
    )
    claim = replace(BY_ID["A1b"], statistic=replace(BY_ID["A1b"].statistic, quantity=quantity))
    assert evaluate(claim, results, sweep=False).agreeing[0] == 0


def test_the_interval_holds_the_papers_number_or_not():
    assert judge(BY_ID["G2e"], results_for("G2e"))["holds_papers_number"] is True  # 30 is planted
    assert judge(BY_ID["A1b"], results_for("A1b"))["holds_papers_number"] is False  # 6 against 0.92


@given(st.lists(st.floats(-60, 60).filter(lambda value: abs(abs(value) - 1) > 0.1), min_size=1, max_size=5))
def test_a_range_is_checked_on_both_sides(values):
    tie, count = Expected(-1, 1), len(values)
    found = interval(Estimates(np.array(values), np.full(count, 0.001), np.full(count, 10)), tie, None)
    assert verdict(found, tie) == ("reproduced" if max(map(abs, values)) < 1 else "contradicted")


def test_one_model_outside_its_range_is_not_averaged_away():
    results = results_for("G2f")
    for run in results.learned:
        shift = {"DivisiveBatch": 0.1, "DivisiveGroup": -0.1}.get(run.model, 0)
        results.read(run, results.request.measurements["activity"].file)["layer_mean"] += shift
    assert judge(BY_ID["G2f"], results)["verdict"] == "contradicted"


def test_the_share_of_power_does_not_depend_on_the_scale_of_the_weights():
    results = results_for("F1c")
    before = judge(BY_ID["F1c"], results)["estimate"]
    for run in results.learned:
        results.read(run, results.request.measurements["radial_power"].file)["power"] *= len(run.model)
    assert judge(BY_ID["F1c"], results)["estimate"] == pytest.approx(before)


def test_an_interval_of_a_correlation_ends_at_one():
    results = results_for("M3b", sign=0, seeds=2)
    for run in results.learned[::2]:
        results.read(run, results.request.measurements["manifolds_simulated"].file).loc[6, "capacity"] = 0
    row = judge(BY_ID["M3b"], results)
    assert row["estimate"] < row["high"] == 1


def test_p_values_are_scipys():
    differences = np.random.default_rng(0).normal(1, 1, (5, 1))
    found = interval(over_seeds(differences), Expected(0), None)
    assert p_value(found) == pytest.approx(scipy.stats.ttest_1samp(differences[:, 0], 0).pvalue)


def test_studies_without_an_effect_seldom_decide_a_primary_claim():
    primary = [claim for claim in CLAIMS if claim.primary]
    assert [claim.id for claim in primary] == ["A1a", "A1b", "A1c", "A2", "A3b"]
    worlds, before, after = 200, 0, 0
    for world in range(worlds):
        sources = {name: MadeUp(name, 0, seeds=3, world=world, size=0.1) for name in ("cifar100", "imagenet")}
        rows = [judge(claim, sources[claim.statistic.quantity.source]) for claim in primary]
        before += any(row["verdict"] != "inconclusive" for row in rows)
        correct_for_their_number(rows)
        after += any(row["verdict"] != "inconclusive" for row in rows)
    assert after <= scipy.stats.binom.ppf(0.99, worlds, 0.05) < before


def test_the_settings_tell_which_rows_can_be_decided():
    def decidable(name):
        plan = Plan(study(name))
        return {claim.id for claim in CLAIMS if can_decide(claim, plan)}

    recorded = pd.read_csv(ROOT / "results/recorded/laptop/claims.csv")
    assert decidable("laptop") == set(recorded.id[recorded.verdict != "not tested"])
    assert decidable("demo") == set() and decidable("long") == {"A1b"}
    assert {"A3b", "S2a", "F3b"} <= decidable("confirm") - decidable("paper")
    assert {"A1a", "F3a-cifar", "M1a-cifar", "R2a-cifar"} <= decidable("paper")


def set_accuracy(results, model, percent):
    for run in results.learned:
        if run.model == model:
            table = results.read(run, "predictions.csv")
            table["prediction"] = np.arange(len(table)) < len(table) * (percent + run.seed**2 / 10) / 100


@pytest.mark.parametrize(
    ("nonorm", "control", "outcome"),
    [(40, 45, "reproduced"), (60, 65, "contradicted"), (60, 45, "inconclusive"), (40, 65, "inconclusive")],
)
def test_a_verdict_across_the_stabilizer_needs_the_control_to_agree(nonorm, control, outcome):
    results = results_for("A1a")
    set_accuracy(results, "NoNorm", nonorm)
    set_accuracy(results, "NoNormControl", control)
    row = judge(BY_ID["A1a"], results)
    assert (row["verdict"], row["estimate"]) == (outcome, pytest.approx(53 - nonorm, abs=0.5))
    assert ("the stabilizer's doing" in row["note"]) == (outcome == "inconclusive")
    assert float(re.search(r"with the stabilizer, it is (\S+)", row["note"])[1]) == pytest.approx(53 - control, abs=0.5)


@pytest.mark.parametrize("claim", ["A1a", "F3a", "M1a", "G2a"])
def test_without_a_control_that_learned_there_is_no_verdict_across_the_stabilizer(claim):
    assert judge(BY_ID[claim], results_for(claim))["verdict"] == "reproduced"
    lost = [("NoNormControl", seed) for seed in range(3)]
    assert_no_verdict(claim, results_for(claim, failed=lost), "trained differently (the stabilizer)")
    assert "fewer than 3" in judge(BY_ID[claim], results_for(claim, failed=lost[:1]))["note"]


def test_only_divisive_and_the_control_have_the_stabilizer():
    plan = Plan(study("paper"))
    assert {run.model for run in plan.runs.values() if run.recipe.is_stabilized} == {"Divisive", "NoNormControl"}
    assert not any(run.recipe.is_stabilized for run in plan.sweep_runs)
    assert judge(BY_ID["S1"], results_for("S1"))["verdict"] == "reproduced"
    for settings in ({"only_models": ["NoNorm", "Batch"]}, {"stabilizer": {"without": ["NoNorm", "Divisive"]}}):
        assert not any(Plan(study("paper", **settings)).control_runs.values())


def test_the_first_releases_runs_of_nonorm_are_the_control():
    plan = Plan(study("laptop", results_dir=ROOT / "results/recorded"))
    assert [run.id for run in plan.control_runs["cifar100"]] == [
        f"cifar100/NoNorm-6f63eaaf34/seed{n}" for n in range(3)
    ]


def test_the_first_releases_folder_keeps_its_own_study():
    config = ROOT / "tests/reference/stored/version1/folder/config"
    plan = Plan(load_study(config, overrides={"study": "laptop"}))
    assert len(plan.runs) == 45 and "cifar100/NoNorm-6f63eaaf34/seed0" in plan.runs
    assert not any(plan.select(source) for source in SOURCES.values() if source.repeat)


def test_rows_on_cifar_use_its_first_seeds():
    repeated = {claim.id[:2] for claim in CLAIMS if claim.id.endswith("-cifar")}
    assert repeated == {"F3", "F4", "M1", "M2", "M3", "M4", "M5", "R1", "R2"}
    runs = Plan(study("paper", repeat_on_cifar=4)).select(SOURCES[BY_ID["R2e-cifar"].statistic.quantity.source])
    assert {(run.dataset, run.seed) for run in runs} == {("cifar100", seed) for seed in range(4)}
    assert judge(BY_ID["M2b-cifar"], results_for("M2b-cifar"))["verdict"] == "reproduced"
