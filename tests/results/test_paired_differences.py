"""Any measurement, summarised and compared between two models."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp, ttest_rel

from divnorm.errors import UserError
from divnorm.results.comparison import Comparison
from divnorm.results.inputs import Summary
from divnorm.results.paired import mean_differences, paired_by_seed
from divnorm.results.summary import summarise

RUNS = ["model", "seed"]


def paired_differences(values, by, pair, **options):
    return mean_differences(paired_by_seed(values, by, pair, **options), by)


def measured(seed):
    axes = {"model": ["A", "B"], "seed": range(5), "layer": [1, 2], "unit": range(30)}
    table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    return table.assign(score=np.random.default_rng(seed).normal(table.seed, 1), run="x").sample(
        frac=1, random_state=seed
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_interval_is_scipys_over_the_seeds_that_both_have(seed):
    table = measured(seed).query("not (model == 'B' and seed == @seed)")
    values, _ = summarise(table, "mine", Summary(value=["score"], by=["layer"], where="unit < 10"), RUNS)
    rows = paired_differences(values, ["layer"], ("A", "B")).set_index("layer")
    for layer in (1, 2):
        means = table.query("layer == @layer and unit < 10").pivot_table("score", "seed", "model").dropna()
        expected = [(means.A - means.B).mean(), *ttest_rel(means.A, means.B).confidence_interval(), 4]
        assert rows.loc[layer, ["difference", "low", "high", "n"]].tolist() == pytest.approx(expected)


def test_a_pretrained_model_is_set_against_each_seed():
    table = measured(0).query("model == 'A' or seed == 0")
    values, _ = summarise(table, "mine", Summary(value=["score"]), RUNS)
    (row,) = paired_differences(values, [], ("A", "B"), pretrained=["B"]).itertuples()
    means = table.groupby(RUNS).score.mean()
    assert (row.low, row.high) == pytest.approx(tuple(ttest_1samp(means["A"] - means["B", 0], 0).confidence_interval()))


@pytest.mark.parametrize("gain", [0, 0.01])
def test_equal_differences_give_no_interval(gain):
    accuracies = {"B": np.array([53.17, 31.02, 64.9]), "A": np.array([53.17, 31.02, 64.9]) + gain}
    rows = [(model, seed, "accuracy", value) for model, own in accuracies.items() for seed, value in enumerate(own)]
    (row,) = paired_differences(pd.DataFrame(rows, columns=[*RUNS, "quantity", "value"]), [], "AB").itertuples()
    assert (row.difference, row.n) == pytest.approx((gain, 3)) and np.isnan([row.low, row.high]).all()


def runs(*accuracies, pretrained=False):
    usual = {"validation_accuracy_augmented": None, "status": "learned", "data": SimpleNamespace(generated=False)}
    each = (SimpleNamespace(validation_accuracy=value, pretrained=pretrained, **usual) for value in accuracies)
    return dict(enumerate(each))


@pytest.mark.parametrize(
    ("one", "other", "cells"),
    [
        (runs(50, 52), runs(50, 52), ["2", "51.00", "51.00", "+0.00", "–"]),
        (runs(60, pretrained=True), runs(50, 52), ["2", "60.00", "51.00", "+9.00", "-3.71 to +21.71"]),
        (runs(50, None), runs(51, 52), ["1 of 2", "50.00", "51.00", "-1.00", "–"]),
        (runs(), runs(), ["0", "–", "–", "–", "–"]),
    ],
)
def test_the_row_of_a_comparison(one, other, cells):
    assert Comparison("A data set", "A", "B", one, other).cells()[3:8] == cells


def test_without_a_summary_fractions_are_the_values():
    _, guess = summarise(measured(0).query("unit == 0"), "mine", None, RUNS)
    assert (guess.value, guess.by) == (["score"], ["layer"])


@pytest.mark.parametrize(("value", "message"), [("scor", "Did you mean 'score'"), ("run", "holds no numbers")])
def test_a_value_that_is_not_there_is_named(value, message):
    with pytest.raises(UserError, match=message):
        summarise(measured(0), "mine", Summary(value=[value]), RUNS)
