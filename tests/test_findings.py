"""The findings and the README's answer are what tools/findings.py writes from the recorded studies."""

import math
import runpy

import pytest
import scipy.stats
from helpers import ROOT

from divnorm import open_study


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(ROOT / "tools/findings.py"))


def test_the_pages_are_current(tool):
    for page, text in tool["generated_files"](tool["recorded_numbers"]()).items():
        assert page.read_text(encoding="utf-8") == text, "run `make findings`"


def test_a_difference_is_scipys_paired_interval(tool):
    runs = open_study(ROOT / "results/recorded/batch-pairs").runs
    by_seed = runs.pivot(index="seed", columns="model", values="accuracy")
    expected = scipy.stats.ttest_rel(by_seed.DivisiveBatch, by_seed.Batch).confidence_interval()
    found = tool["difference"](runs, "DivisiveBatch", "Batch", "accuracy")
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_recipes_distance_is_of_the_four_accuracies_that_the_plan_names(tool):
    planned = {"NoNorm": (56.00, 49.45), "Batch": (65.79, 53.96)}
    distance = tool["recorded_numbers"]()["distance"]
    for recipe, name in {"text": "full-width", "code": "code-recipe"}.items():
        records = {each.model: each for each in open_study(ROOT / "results/recorded" / name).records.values()}
        ours = [(records[model].training_accuracy, records[model].validation_accuracy_augmented) for model in planned]
        assert distance[recipe] == pytest.approx(math.dist(sum(ours, ()), sum(planned.values(), ())) / 2)


def test_squaring_and_dividing_are_the_steps_between_the_measured_indices(tool):
    study = open_study(ROOT / "results/recorded/lesions")
    gini = study.measurement("gini").query("seed == 9").set_index(["model", "operation"]).gini
    relu, divided = gini["Intact", "block3.relu"], gini["Intact", "block3.divisive"]
    squared = gini["NoPool3", "block3.divisive"]
    assert gini["NoPool3", "block3.relu"] == pytest.approx(relu), "both networks must get the same input"
    steps = tool["sparsity_by_step"](study)
    assert len(steps) == 15 and list(steps.loc[3, 9]) == pytest.approx([squared - relu, divided - squared])


def test_results_that_contradict_a_sentence_stop_the_tool(tool):
    numbers = tool["recorded_numbers"]()
    numbers["claims"].loc["A1b", "low"] = 0.1
    with pytest.raises(ValueError, match="contradict"):
        tool["generated_files"](numbers)
