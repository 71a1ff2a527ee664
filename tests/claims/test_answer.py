"""answer.csv, and the seeds that its rows would need."""

import csv
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy
from made_up import MadeUp

from divnorm.claims.answer import STATEMENTS, answer_table, claim_behind
from divnorm.claims.judge import COLUMNS, correct_for_their_number, judge
from divnorm.claims.power import power, seeds_needed
from divnorm.claims.table import CLAIMS
from divnorm.report.answer import answer

BY_ID = {claim.id: claim for claim in CLAIMS}
pytestmark = pytest.mark.xdist_group("claims")


@pytest.mark.parametrize(
    ("effect", "spread", "error_rate"), [(0.92, 0.65, 0.05), (0.92, 0.65, 0.01), (-0.66, 1.4, 0.01), (1.88, 0.5, 0.01)]
)
def test_the_power_is_that_of_simulated_studies(effect, spread, error_rate):
    needed, rng = seeds_needed(effect, spread, error_rate, at_least=3), np.random.default_rng(0)
    for seeds in (3, needed - 1, needed):
        test = scipy.stats.ttest_1samp(rng.normal(effect, spread, (20_000, seeds)), 0, axis=1)
        found = np.mean((test.pvalue < error_rate) & (test.statistic * effect > 0))
        assert power(effect, spread, seeds, error_rate) == pytest.approx(found, abs=0.012)
    assert power(effect, spread, needed - 1, error_rate) < 0.8 <= power(effect, spread, needed, error_rate)


@pytest.mark.parametrize("spread", np.geomspace(1e-4, 100, 13))
def test_the_seeds_needed_approach_the_normal_approximation(spread):
    approximation = (spread * (scipy.stats.norm.ppf(0.975) + scipy.stats.norm.ppf(0.8))) ** 2
    assert max(approximation, 3) <= seeds_needed(1, spread, 0.05, at_least=3) <= approximation + 4


def with_differences(*differences):
    results = MadeUp("cifar100", 0, seeds=len(differences), size=0.01)
    for run in results.learned:
        gain = differences[run.seed] * {"DivisiveBatch": 2, "Batch": 1}.get(run.model, 0)
        results.records[run.id].validation_accuracy_augmented = 50 + gain
    return results


@pytest.mark.parametrize(("claim", "error_rate"), [("A1b", 0.01), ("A8a", 0.05)])
def test_a_row_needs_the_seeds_for_the_papers_effect_at_its_own_spread_and_level(claim, error_rate):
    row = judge(BY_ID[claim], with_differences(-3, 0, 3))
    assert row["power"] == pytest.approx(power(row["paper"], 3, 3, error_rate))
    assert row["seeds_needed"] == seeds_needed(row["paper"], 3, error_rate, at_least=3)


@pytest.mark.parametrize(("claim", "differences"), [("A1b", [1]), ("A6c", [1, 2, 4]), ("A7", [1, 2, 4])])
def test_no_seeds_are_given_without_a_spread_or_a_difference_in_the_paper(claim, differences):
    assert "seeds_needed" not in judge(BY_ID[claim], with_differences(*differences))


def sentences(*differences):
    results = with_differences(*differences)
    rows = [judge(claim, results if claim.id == "A1b" else None) for claim in CLAIMS if claim.primary]
    correct_for_their_number(rows)
    text = pd.DataFrame(rows, columns=COLUMNS).to_csv(float_format="%g")
    return " ".join(answer(list(csv.DictReader(text.splitlines()))))


def test_the_report_says_when_the_seeds_were_too_few():
    chance, needed = power(0.92, 1, 3, 0.01), seeds_needed(0.92, 1, 0.01, at_least=3)
    assert f"only {chance:.0%} to confirm" in sentences(0, 1, 2) and f"would take {needed} seeds" in sentences(0, 1, 2)
    assert "too few seeds" not in sentences(1, 1.01, 1.02)


def test_the_report_says_why_an_interval_clear_of_zero_has_no_verdict():
    assert "That is inconclusive after Holm's correction." in sentences(0.8, 1, 1.2)
    assert "Holm" not in sentences(1, 1.01, 1.02) + sentences(0, 1, 2)


@cache
def planted_claims():
    evidence = cache(lambda name: MadeUp(name, 1, seeds=3))
    wanted = {name + ending for statement in STATEMENTS for name in statement.claims for ending in ("", "-cifar")}
    rows = [judge(claim, evidence(claim.statistic.quantity.evidence)) for claim in CLAIMS if claim.id in wanted]
    return pd.DataFrame(rows, columns=COLUMNS)


def test_each_row_of_the_answer_is_a_row_of_the_claims():
    claims, table = planted_claims(), answer_table(planted_claims())
    assert " ".join(table) == "statement paper estimate low high outcome seeds seeds_needed figure"
    behind = claims.set_index("id").loc[table.statement.map(claim_behind)].reset_index()
    pd.testing.assert_frame_equal(table.iloc[:, 1:-1], behind[table.columns[1:-1]])
    assert set(table.outcome) == {"reproduced"} and table.seeds_needed.isna().equals(table.paper.isna())


@pytest.mark.parametrize(
    ("outcomes", "shown"),
    [
        (["reproduced", "contradicted", "inconclusive"], "G2b"),
        (["agrees, at width 0.25", "agrees, at width 0.25", "unclear, at width 0.25"], "G2c"),
        (["reproduced", "not tested", "reproduced"], "G2b"),
    ],
)
def test_a_statement_of_several_parts_shows_the_least_favourable(outcomes, shown):
    claims = planted_claims().copy()
    claims.loc[claims.id.isin(["G2a", "G2b", "G2c"]), "outcome"] = outcomes
    assert shown in set(answer_table(claims).statement.map(claim_behind))


def test_without_imagenet_a_statement_says_that_it_is_measured_on_cifar():
    claims = planted_claims().copy()
    claims.loc[claims.id == "M6", ["estimate", "outcome"]] = np.nan, "not tested"
    (row,) = answer_table(claims).query("statement.str.contains('M6')").itertuples()
    assert "on CIFAR-100 where the paper has ImageNet" in row.statement
    assert (row.outcome, row.figure) == ("reproduced", "fig05_cifar100")
