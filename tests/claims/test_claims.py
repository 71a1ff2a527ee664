"""The verdicts, on made-up measurements whose truth is known."""

from functools import cache
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
import scipy
from made_up import MadeUp

from divnorm.claims.accuracy import order_kept
from divnorm.claims.judge import beside, judge
from divnorm.claims.resampling import Bootstrap
from divnorm.claims.table import CLAIMS
from divnorm.claims.verdict import ClaimedRange, interval, over_resamples, verdict
from divnorm.results.notes import notes_of
from divnorm.results.paired import over_seeds
from divnorm.spec.published import PUBLISHED

BY_ID = {claim.id: claim for claim in CLAIMS}
pytestmark = pytest.mark.xdist_group("claims")


def judged(claim, sign=1, make=MadeUp, **options):
    return judge(BY_ID[claim], make(BY_ID[claim].statistic.quantity.evidence, sign, **options))


def test_every_claim_of_the_paper_has_its_rows():
    counts = {"A": 8, "S": 3, "F": 4, "M": 6, "G": 3, "R": 2, "B": 2}
    wanted = [f"{letter}{number}" for letter, count in counts.items() for number in range(1, count + 1)]
    assert list(dict.fromkeys(name[:2] for name in BY_ID)) == wanted and len(BY_ID) == len(CLAIMS)


@pytest.mark.parametrize("seeds", [1, 4])
@pytest.mark.parametrize(("sign", "expected"), [(1, "reproduced"), (-1, "contradicted")])
def test_a_planted_effect_is_reproduced_and_its_reverse_contradicted(sign, expected, seeds):
    make = cache(MadeUp)
    rows = [judged(claim, sign, make, seeds=seeds) for claim in BY_ID if seeds > 1 or "-cifar" not in claim]
    # The augmented images of one training give too wide an interval to show a tie within a point.
    unshown = [row["id"] for row in rows if BY_ID[row["id"]].is_judged and row["by_interval"] != expected]
    assert unshown == (["A6c"] if seeds == 1 else [])
    assert all(row["low"] <= row["estimate"] <= row["high"] for row in rows)
    assert all((row["interval_over"] == "seeds") == (seeds > 1 and row["id"] != "S3g") for row in rows)
    assert all(("leaves out the variation between seeds" in row["note"]) == (seeds == 1) for row in rows)


@pytest.mark.parametrize(
    ("claim", "seeds"),
    [("A1a", 3), ("A4a", 3), *((claim, 1) for claim in ("A3b", "F1a", "F4a", "M2b", "G2c", "R2c", "B1a"))],
)
def test_noise_in_the_measurements_is_seldom_given_a_verdict(claim, seeds):
    worlds, size = 60, 0.1 if claim == "R2c" else 0.03  # an attack must leave 50 images right
    verdicts = [judged(claim, 0, seeds=seeds, world=world, size=size)["by_interval"] for world in range(worlds)]
    allowed = scipy.stats.binom.ppf(0.999, worlds, 0.025)
    assert verdicts.count("reproduced") <= allowed and verdicts.count("contradicted") <= allowed
    assert "not tested" not in verdicts


@pytest.mark.parametrize("comparisons", [1, 20])
@pytest.mark.parametrize("n", [2, 5, 30])
@pytest.mark.parametrize("within_a_run", [False, True])
def test_the_intervals_keep_their_level(within_a_run, n, comparisons):
    """In the hardest case for each error: one comparison is zero and the rest far above, or all are zero."""
    rng, trials, wrong = np.random.default_rng(0), 1000, np.zeros(2)
    for _ in range(trials):
        noise = rng.standard_normal((n, comparisons))
        found = over_resamples(Bootstrap().mean(noise), n) if within_a_run else over_seeds(noise)
        lifted = found._replace(value=found.value + 1e3 * np.arange(comparisons))
        wrong += [interval(lifted, ClaimedRange(0)).low > 0, interval(found, ClaimedRange(0)).high < 0]
    least, most = scipy.stats.binom.interval(0.9995, trials, 0.025)
    assert least <= wrong.min() and wrong.max() <= most


def test_the_interval_is_scipys_paired_one_over_the_seeds_where_both_learned():
    results = MadeUp("cifar100", 1, seeds=5, size=0.01, failed=[("Batch", 0), ("DivisiveBatch", 3), ("NoNorm", 1)])
    accuracy = {
        (run.model, run.seed): 100 * results.read(run, "predictions.csv").prediction.mean() for run in results.learned
    }
    test = scipy.stats.ttest_rel(
        *([accuracy[model, seed] for seed in (1, 2, 4)] for model in ("DivisiveBatch", "Batch"))
    )
    row = judge(BY_ID["A1b"], results)
    assert [row["low"], row["high"], row["n"]] == pytest.approx([*test.confidence_interval(), 3])


def test_the_bootstrap_pairs_models_and_repeats_itself():
    values = np.random.default_rng(0).standard_normal(400)
    first, second = Bootstrap().mean(values), Bootstrap().of(np.mean, values + 1)
    assert second - first == pytest.approx(1) and first[0] == pytest.approx(values.mean())
    assert first[1:].std() == pytest.approx(scipy.stats.sem(values), rel=0.07)


def test_the_order_of_the_models_is_compared_by_spearmans_correlation():
    curves = np.random.default_rng(0).integers(5, size=(12, 1, 4))  # models, one resample, epochs
    by_epoch = [scipy.stats.spearmanr(curves[:, 0, epoch], curves[:, 0, -1]).statistic for epoch in range(3)]
    assert order_kept(list(curves)) == pytest.approx([np.mean(by_epoch)])


@pytest.mark.parametrize(("n", "expected"), [(3, "inconclusive"), (6, "reproduced")])
def test_a_few_equal_values_prove_nothing(n, expected):
    assert verdict(interval(over_seeds(np.full((n, 1), 0.1)), ClaimedRange(0)), ClaimedRange(0)) == expected


def test_models_that_never_differ_in_a_sample_are_not_shown_to_tie():
    tie = ClaimedRange(-1, 1)
    assert verdict(interval(over_resamples(Bootstrap().mean(np.zeros((96, 1))), 96), tie), tie) == "inconclusive"


@pytest.mark.parametrize(
    ("failed", "outcome", "over"),
    [
        ([("Batch", 0), ("Batch", 1)], "not tested", None),
        ([("Batch", 0), ("DivisiveBatch", 1)], "not tested", None),
        ([("Batch", 0)], "reproduced", "images"),
    ],
)
def test_runs_that_failed(failed, outcome, over):
    row = judged("A1b", seeds=2, failed=failed)
    assert (row.get("by_interval", "not tested"), row.get("interval_over")) == (outcome, over)


def test_a_row_counts_the_lost_runs_of_its_own_models():
    note = judged("A1b", seeds=3, size=0.01, failed=[("Batch", 0), ("Group", 0)])["note"]
    assert "Batch has 2 of 3 runs: 1 diverged." in note and "Group" not in note


def test_a_comparison_keeps_its_seeds_when_another_has_only_one():
    results = MadeUp("cifar100", -1, seeds=3, failed=[("Divisive", 0), ("Divisive", 1)])
    pair, best = (judge(BY_ID[claim], results) for claim in ("A6a", "A4a"))
    accuracy = {
        model: np.mean([100 * results.read(run, "predictions.csv").prediction.mean() for run in runs])
        for model, runs in groupby(results.learned, lambda run: run.model)
    }
    assert best["estimate"] == pytest.approx(accuracy["DivisiveBatch"] - accuracy["NoNorm"])
    assert best["interval_over"] == "seeds or images" and "One seed in 1 comparison:" in best["note"]
    assert pair["interval_over"] == "images" and "One seed:" in pair["note"]


def test_comparisons_that_have_different_single_seeds_all_count():
    row = judged("A4a", seeds=2, failed=[("Divisive", 0), ("Group", 1)])
    assert "no value" not in row["note"] and "One seed in 2 comparisons:" in row["note"]


def sweep_that_lost(**cells):
    """A made-up sweep of 9 cells a model, in which the first cells of these models diverged."""
    results = MadeUp("sweep", 1, seeds=1)
    for model, runs in groupby(sorted(results.inputs.runs, key=lambda run: run.model), lambda run: run.model):
        for number, run in enumerate(runs):
            status = "diverged" if number < cells.get(model, 0) else "learned"
            results.records[run.id] = results.records[run.id].model_copy(update={"status": status})
    results.learned = [run for run in results.inputs.runs if results.records[run.id].status == "learned"]
    return results


@pytest.mark.parametrize("claim", ["S2c", "S3g"])
def test_a_lost_cell_may_be_the_one_that_refutes_a_claim(claim):
    assert judge(BY_ID[claim], sweep_that_lost(Divisive=1))["by_interval"] == "reproduced"
    row = judge(BY_ID[claim], sweep_that_lost(DivisiveBatch=1))
    assert row["by_interval"] == "inconclusive" and "DivisiveBatch has 8 of 9 runs" in row["note"]


@pytest.mark.parametrize(("beta", "expected"), [(1.9, "reproduced"), (2.1, "contradicted"), (50, "contradicted")])
def test_one_value_decides_whether_beta_stays_below_two(beta, expected):
    results = sweep_that_lost()
    results.read(results.learned[-1], "history.csv").loc[40, "block2_beta"] = beta
    row = judge(BY_ID["S3g"], results)
    assert (row["by_interval"], row["estimate"], row["n"]) == (expected, beta, 27)


def test_more_lost_cells_of_divisive_are_always_stronger_evidence():
    rows = [judge(BY_ID["S1"], sweep_that_lost(Divisive=lost)) for lost in range(10)]
    assert [row["estimate"] for row in rows] == pytest.approx(-100 * np.arange(10) / 9)
    assert (np.diff([row["high"] for row in rows]) < 0).all()
    assert (rows[0]["by_interval"], rows[-1]["by_interval"]) == ("inconclusive", "reproduced")
    for lost, row in enumerate(rows):
        if row["by_interval"] == "reproduced":
            assert scipy.stats.fisher_exact([[9 - lost, lost], [27, 0]], alternative="less").pvalue < 0.025


def test_a_comparison_that_could_not_be_measured_stops_a_claim_from_being_reproduced():
    results = MadeUp("attacks", 1, seeds=1)
    (run,) = [run for run in results.learned if run.model == "Group"]
    results.read(run, results.inputs.measurements["attacks"].file).loc[2, "invalid"] = 1
    row = judge(BY_ID["R2e"], results)
    assert row["by_interval"] == "inconclusive" and "1 of its comparisons have no value" in row["note"]


def under_noise(curves):
    """Each model's number of correct images among 2,000, from ε = 0 up. NoNorm's stand for the other models'."""
    results = MadeUp("attacks on cifar100", 0, seeds=3)
    for run in results.learned:
        correct = np.array(curves.get(run.model, curves["NoNorm"]))
        columns = {"attack": "noise", "norm": "l2", "epsilon": range(len(correct)), "accuracy": correct / 20}
        by_image = [("y" * count).ljust(2000, "n") for count in correct]
        table = pd.DataFrame(columns).assign(invalid=0, images=2000, correct_by_image=by_image)
        results._tables[run.id, results.inputs.measurements["attacks"].file] = table
    return results


def test_a_model_is_not_more_robust_for_being_more_accurate():
    results = under_noise({"NoNorm": [1000, 800, 600, 400], "DivisiveGroup": [1500, 1200, 750, 600]})
    assert judge(BY_ID["R1b-cifar"], results)["estimate"] == pytest.approx(100 * (750 / 1500 - 600 / 1000))


@pytest.mark.parametrize(("classes", "lowest"), [(100, 50), (25, 160)])
def test_strengths_that_leave_a_model_near_chance_or_with_few_images_right_do_not_count(classes, lowest):
    """The bar is 50 images or twice chance. Batch falls below it at ε = 4, and is above it again by luck."""
    curves = {"NoNorm": [1000, 800, 600, 200, 190, 180], "Batch": [1000, 800, 600, lowest, lowest - 1, lowest + 1]}
    curves |= dict.fromkeys(["Divisive", "DivisiveBatch", "DivisiveLayer"], (1000, 800, 600, 400, 180, 180))
    results = under_noise(curves)
    for record in results.records.values():
        record.data.classes = [""] * classes
    strongest, moderate = (judge(BY_ID[claim], results) for claim in ("R1a-cifar", "R1b-cifar"))
    assert strongest["estimate"] == pytest.approx(40 - 20) and "It uses ε = 3." in strongest["note"]
    assert "It uses ε = 2." in moderate["note"]


@pytest.mark.parametrize(
    ("claim", "curve", "reason"),
    [("R1a-cifar", [1000, 20, 20, 20], "near chance"), ("R1b-cifar", [1000, 500, 100, 20], "takes three values")],
)
def test_too_few_strengths_above_chance_give_no_estimate(claim, curve, reason):
    row = judge(BY_ID[claim], under_noise({"NoNorm": curve}))
    assert "estimate" not in row and reason in row["note"]


def test_notes_give_the_range_of_seeds_where_models_differ():
    results = MadeUp("cifar100", 1, seeds=3, size=0.01)
    assert notes_of(results)[0].endswith("90 epochs, 3 seeds.")
    runs = [run for run in results.inputs.runs if run.model != "Batch" or run.seed == 0]
    results.inputs = results.inputs.model_copy(update={"runs": runs})
    assert notes_of(results)[0].endswith("90 epochs, 1 to 3 seeds.")


def test_samples_that_repeat_images_do_not_count():
    results = MadeUp("manifolds", 1, seeds=1)
    assert judge(BY_ID["M2b"], results)["n"] == 5
    for record in results.records.values():
        record.data.training_images = 1000 * 399  # three samples of 100 from each class
    last = results.measured("manifolds_relu").query("layer > 5 and sample < 3")
    by_model = last.pivot_table(index="sample", columns="model", values="capacity")
    row = judge(BY_ID["M2b"], results)
    assert (row["n"], row["estimate"]) == (3, pytest.approx((by_model.Batch - by_model.NoNorm).mean()))
    assert "Images repeat after 3 samples" in row["note"]


def test_claims_about_manifolds_say_when_the_ranks_differ():
    results = MadeUp("manifolds", 1, seeds=1)
    assert "directions" not in judge(BY_ID["M2b"], results)["note"]
    results.read(results.learned[0], results.inputs.measurements["manifolds_relu"].file)["rank"] = 4
    assert "From 2 to 4 directions were removed" in judge(BY_ID["M2b"], results)["note"]


def test_the_scale_is_stated():
    assert judged("A1a", seeds=3, size=0.01)["scale"] == "at reduced scale"
    assert judged("A3a", seeds=1, size=0.01)["scale"] == "at the paper's scale"
    results = MadeUp("attacks", 1, seeds=1)
    assert judge(BY_ID["R2c"], results)["scale"] == "at the paper's scale"
    results.inputs = results.inputs.model_copy(deep=True)
    results.inputs.measurements["attacks"].settings["steps"] = 3
    assert judge(BY_ID["R2c"], results)["scale"] == "at reduced scale"


def test_generated_data_gives_numbers_and_no_verdict():
    results = MadeUp("cifar100", 1, seeds=3)
    results.inputs = results.inputs.model_copy(update={"generated": True})
    row = judge(BY_ID["A1a"], results)
    assert (row["verdict"], row["scale"]) == ("not tested", "SYNTHETIC data") and row["low"] > 0


def test_the_papers_numbers_are_the_statistics_of_its_tables():
    checked = 0
    for claim in CLAIMS:
        if claim.id.startswith("A") and claim.paper is not None:
            published = PUBLISHED[claim.statistic.quantity.evidence]
            values = [np.array([published[model].validation]) for model in claim.statistic.models]
            assert claim.statistic.of(values).min() == pytest.approx(claim.paper), claim.id
            checked += 1
    assert checked == 24


def test_accuracy_on_cifar_is_judged_on_augmented_images_with_clean_ones_beside():
    results = MadeUp("cifar100", 1, seeds=3, size=0.1)
    for run in results.learned:
        results.records[run.id].validation_accuracy_augmented = 40 - (run.model == "DivisiveBatch") * (5 + run.seed)
    row = judge(BY_ID["A1b"], results) | beside(BY_ID["A1b"], {"cifar100": results})
    clean = [
        [results.records[run.id].validation_accuracy for run in results.learned if run.model == model]
        for model in ("DivisiveBatch", "Batch")
    ]
    assert (row["estimate"], row["verdict"], row["beside"]) == (-6, "contradicted", "clean images")
    assert (row["beside_low"], row["beside_high"]) == pytest.approx(scipy.stats.ttest_rel(*clean).confidence_interval())


def test_the_order_by_epoch_uses_clean_images_if_a_run_lacks_augmented_ones():
    def reversed_on_augmented_images():
        results = MadeUp("cifar100", 1, seeds=3, size=0.01)
        for run in results.learned:
            history = results.read(run, "history.csv")
            history.loc[:89, "validation_accuracy_augmented"] = 100 - history.validation_accuracy
        return results

    assert judge(BY_ID["A7"], reversed_on_augmented_images())["verdict"] == "contradicted"
    results = reversed_on_augmented_images()
    results.read(results.learned[0], "history.csv").loc[:3, "validation_accuracy_augmented"] = np.nan  # it was resumed
    row = judge(BY_ID["A7"], results)
    assert row["verdict"] == "reproduced" and "is on clean images" in row["note"]


def test_capacity_is_correlated_with_accuracy_within_each_seed_and_the_simulated_one_is_beside():
    evidence = {name: MadeUp(name, 1, seeds=3) for name in ("manifolds on cifar100", "simulation on cifar100")}
    row = judge(BY_ID["M6-cifar"], evidence["manifolds on cifar100"]) | beside(BY_ID["M6-cifar"], evidence)
    results = evidence["simulation on cifar100"]
    accuracy = {run.model: results.records[run.id].validation_accuracy_augmented for run in results.learned}
    for column, name in (("estimate", "manifolds_relu"), ("beside_estimate", "manifolds_simulated")):
        capacity = results.measured(name).query("layer > 5").pivot_table("capacity", "model", "seed")
        assert row[column] == pytest.approx(capacity.corrwith(pd.Series(accuracy)).mean())
    assert row["estimate"] != row["beside_estimate"] and beside(BY_ID["M6-cifar"], {}) == {}


def test_what_the_paper_says_tends_to_hold_survives_one_exception():
    results = MadeUp("manifolds", 1, seeds=3)
    for run in results.learned:
        if run.model == "Divisive":
            results.read(run, results.inputs.measurements["manifolds_relu"].file)["capacity"] *= 1.2
    early = results.measured("manifolds_relu").query("layer <= 3").groupby("model").capacity.mean()
    row = judge(BY_ID["M1a"], results)
    assert early.Divisive > early.NoNorm and row["verdict"] == "reproduced"
    assert row["estimate"] == pytest.approx(early.drop("NoNorm").mean() - early.NoNorm)
