"""A verdict is given only where it is earned."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from helpers import study
from hypothesis import given
from hypothesis import strategies as st
from made_up import MadeUp

from divnorm.claims.conditions import can_decide
from divnorm.claims.evaluate import evaluate
from divnorm.claims.evidence import EVIDENCE
from divnorm.claims.judge import correct_for_their_number, judge
from divnorm.claims.table import CLAIMS
from divnorm.claims.verdict import ClaimedRange, interval, p_value, verdict
from divnorm.results.notes import notes_of
from divnorm.results.paired import ComparisonEstimates, over_seeds
from divnorm.results.plan import Plan

BY_ID = {claim.id: claim for claim in CLAIMS}
pytestmark = pytest.mark.xdist_group("claims")


def results_for(claim, sign=1, seeds=3, **options):
    return MadeUp(BY_ID[claim].statistic.quantity.evidence, sign, seeds=seeds, **options)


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
    results.inputs = results.inputs.model_copy(update={"dataset": "Imagenette"})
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


def test_a_row_without_a_verdict_says_briefly_why():
    assert judge(BY_ID["A1b"], results_for("A1b", seeds=1))["outcome"] == "agrees, on one training"
    assert judge(BY_ID["A1b"], results_for("A1b"))["outcome"] == "reproduced"


@pytest.mark.parametrize(("sign", "word"), [(1, "agrees"), (-1, "disagrees"), (0, "unclear")])
@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"network": {"width": 0.25}}, "at width 0.25"),
        ({"network": {"width": 2}}, "at width 2"),
        ({"training": {"epochs": 30}}, "after 30 epochs"),
    ],
)
def test_it_needs_the_papers_width_and_epochs(settings, size, sign, word):
    results = results_for("A1b", sign, settings=settings)
    row = judge(BY_ID["A1b"], results)
    assert (row["verdict"], row["outcome"]) == ("not tested", f"{word}, {size}")
    assert not can_decide(BY_ID["A1b"], results.plan)


@pytest.mark.parametrize("claim", ["M3a", "M3a-cifar", "S2d", "S3b"])
def test_some_rows_give_only_a_number(claim):
    results = results_for(claim)
    row = judge(BY_ID[claim], results)
    assert (row["verdict"], row["outcome"]) == ("not tested", "number only") and row["low"] < row["high"]
    assert "direction" not in row and "Claimed" not in row["note"] and not can_decide(BY_ID[claim], results.plan)


def test_the_gap_between_the_capacities_is_the_planted_one():
    assert judge(BY_ID["M3a"], results_for("M3a"))["estimate"] == pytest.approx(100 * (1 / 1.1 - 1), abs=0.2)


FIVE = {"second_filter": 5}
ROWS = ["A1a", "A1b", "A1c", "G2e", "G2f", "G2g", "M5-cifar"]


@pytest.mark.parametrize(
    ("settings", "without_verdict", "reason"),
    [
        ({"seeds": [5, 6, 7]}, [], ""),
        ({"stabilizer": {"calibrate": True}}, ["A1a", "G2f"], "Divisive (the stabilizer)"),
        ({"stabilizer": {"clip_norm": 1, "without": []}}, ["A1a", "G2e", "G2f"], "(the stabilizer)"),
        ({"exceptions": {"cifar100": {"NoNorm": FIVE}}}, ["A1a", "G2e"], "NoNorm (second_filter)"),
        (  # M5 sees only these three, which are alike
            {"exceptions": {"cifar100": dict.fromkeys(["DivisiveBatch", "DivisiveGroup", "DivisiveLayer"], FIVE)}},
            ["A1b", "A1c", "G2f", "M5-cifar"],
            "(second_filter)",
        ),
    ],
)
def test_no_row_gets_a_verdict_if_one_of_its_models_had_another_recipe(settings, without_verdict, reason):
    all_models = MadeUp("cifar100", 1, seeds=3, settings=settings)
    for name in ROWS:
        row = judge(BY_ID[name], results_for(name, settings=settings), all_models)
        assert (row["verdict"], row["direction"]) == (
            "not tested" if name in without_verdict else "reproduced",
            "agrees",
        )
        assert can_decide(BY_ID[name], all_models.plan) == (name not in without_verdict)
        if name in without_verdict:
            assert reason in row["note"] and row["outcome"] == "agrees, with another recipe"


def test_it_needs_trained_filters():
    results = results_for("F3b")
    for record in results.records.values():  # older runs, which are judged by their length
        record.settings = record.settings.model_copy(update={"batch_size": 1024})
    assert_no_verdict("F3b", results, "after 112,680 steps of the paper's 900,900")
    for likeness, expected in ((0.995, "not tested"), (0.98, "reproduced")):
        for record in results.records.values():
            record.likeness_to_initial_filters = likeness
        assert judge(BY_ID["F3b"], results)["verdict"] == expected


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
    tie, count = ClaimedRange(-1, 1), len(values)
    found = interval(ComparisonEstimates(np.array(values), np.full(count, 0.001), np.full(count, 10)), tie)
    assert verdict(found, tie) == ("reproduced" if max(map(abs, values)) < 1 else "contradicted")


def test_one_model_outside_its_range_is_not_averaged_away():
    results = results_for("G2g")
    for run in results.learned:
        shift = {"Batch": 0.08, "Group": -0.08}.get(run.model, 0)
        results.read(run, results.inputs.measurements["activity"].file)["layer_mean"] += shift
    assert judge(BY_ID["G2g"], results)["verdict"] == "contradicted"


def test_the_share_of_power_does_not_depend_on_the_scale_of_the_weights():
    results = results_for("F1c")
    before = judge(BY_ID["F1c"], results)["estimate"]
    for run in results.learned:
        results.read(run, results.inputs.measurements["radial_power"].file)["power"] *= len(run.model)
    assert judge(BY_ID["F1c"], results)["estimate"] == pytest.approx(before)


def test_an_interval_of_a_correlation_ends_at_one():
    results = results_for("M3b", sign=0, seeds=2)
    for run in results.learned[::2]:
        results.read(run, results.inputs.measurements["manifolds_simulated"].file).loc[6, "capacity"] = 0
    row = judge(BY_ID["M3b"], results)
    assert row["estimate"] < row["high"] == 1


def test_p_values_are_scipys():
    differences = np.random.default_rng(0).normal(1, 1, (5, 1))
    found = interval(over_seeds(differences), ClaimedRange(0))
    assert p_value(found) == pytest.approx(scipy.stats.ttest_1samp(differences[:, 0], 0).pvalue)


def test_studies_without_an_effect_seldom_decide_a_primary_claim():
    primary = [claim for claim in CLAIMS if claim.primary]
    assert [claim.id for claim in primary] == ["A1a", "A1b", "A1c", "A2", "A3b"]
    worlds, before, after = 200, 0, 0
    for world in range(worlds):
        sources = {name: MadeUp(name, 0, seeds=3, world=world, size=0.1) for name in ("cifar100", "imagenet")}
        rows = [judge(claim, sources[claim.statistic.quantity.evidence]) for claim in primary]
        before += any(row["verdict"] != "inconclusive" for row in rows)
        correct_for_their_number(rows)
        after += any(row["verdict"] != "inconclusive" for row in rows)
    assert after <= scipy.stats.binom.ppf(0.99, worlds, 0.05) < before


def test_the_settings_tell_which_rows_can_be_decided():
    def decidable(name):
        plan = Plan(study(name))
        return {claim.id for claim in CLAIMS if can_decide(claim, plan)}

    def is_on_cifar(claim):
        return EVIDENCE[claim.statistic.quantity.evidence].part == "cifar100"

    assert decidable("demo") == decidable("laptop") == decidable("long") == set()
    on_cifar = {claim.id for claim in CLAIMS if is_on_cifar(claim) and not claim.id.startswith("S")}
    assert decidable("pilot") == on_cifar - {"M3a-cifar", "M3b-cifar"}  # it simulates no capacity
    assert {"A3b", "S2a", "F3b"} <= decidable("confirm") - decidable("paper")
    assert {"A1a", "F3a-cifar", "M1a-cifar", "R2a-cifar"} <= decidable("paper")


def test_a_pair_in_two_precisions_or_on_two_kinds_of_device_is_marked():
    for change in ({"precision": "float32"}, {"resumed_on": [{"device": "cpu"}]}):
        results = results_for("A1b")
        (run,) = [run for run in results.learned if (run.model, run.seed) == ("Batch", 1)]
        results.records[run.id] = results.records[run.id].model_copy(update=change)
        assert "same precision and device: on seed 1, Batch in " in judge(BY_ID["A1b"], results)["note"]
        assert "precision" not in judge(BY_ID["A1c"], results)["note"]
        assert "precision" in notes_of(results)[-1]
        assert results.labelled(pd.DataFrame({"x": [1]})).mixed_precision_or_device.all()


def test_rows_on_cifar_use_its_first_seeds():
    repeated = {claim.id[:2] for claim in CLAIMS if claim.id.endswith("-cifar")}
    assert repeated == {"F3", "F4", "M1", "M2", "M3", "M4", "M5", "M6", "R1", "R2"}
    runs = Plan(study("paper", repeat_on_cifar=4)).select(EVIDENCE[BY_ID["R2e-cifar"].statistic.quantity.evidence])
    assert {(run.dataset, run.seed) for run in runs} == {("cifar100", seed) for seed in range(4)}
    assert judge(BY_ID["M2b-cifar"], results_for("M2b-cifar"))["verdict"] == "reproduced"
