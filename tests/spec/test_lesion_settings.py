"""Lesions in a study file, and the study `why`."""

import numpy as np
import pytest
from helpers import ROOT, study
from rules import Rules

from divnorm.errors import UserError
from divnorm.nn.architecture import LAYOUTS
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study
from divnorm.workflow.groups import groups_of
from divnorm.workflow.inputs import selections_of

NO_POOL = "models: {A: {from: divisivebatch, lesion: none}}\n"


@pytest.fixture
def plan(tmp_path):
    def plan(text):
        (tmp_path / "mine.yaml").write_text(f"extends: laptop\nresults_dir: {tmp_path}\n{text}")
        return Plan(load_study(ROOT / "config", [tmp_path / "mine.yaml"], with_local=False))

    return plan


def test_a_lesion_follows_its_parent_under_every_seed_and_setting(plan):
    found = plan(f"{NO_POOL}only_models: [A]\nvary: {{training.epochs: [10, 20]}}")
    for runs in found.main_runs.values():
        parents = [run for run in runs if run.name == "DivisiveBatch"]
        lesions = [run for run in runs if run.name == "A"]
        assert [run.parent.id for run in lesions] == [run.id for run in parents] and len(runs) == 2 * len(parents)
        assert len({run.id for run in runs}) == len(runs)
    assert found.pairs["cifar100"] == [(f"A (epochs={n})", f"DivisiveBatch (epochs={n})") for n in (10, 20)]


def test_a_lesion_is_left_out_where_its_parent_is(plan):
    found = plan(f"{NO_POOL}imagenet_only: [DivisiveBatch]")
    assert {run.dataset for run in found.runs.values() if run.parent} == {"imagenette"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {A: {from: Batch, lesion: self}}", "models.A: `self` changes the pool .* which Batch does not have"),
        ("models: {A: {from: Divisiv, lesion: self}}", "models.A.from: there is no model 'Divisiv'. Did you mean"),
        ("models: {A: {from: Divisive, lesion: shufled}}", "Did you mean 'shuffled'"),
        ("models: {A: {from: Divisive}}", "needs a trained model and an edit"),
        ("models: {A: {from: Divisive, lesion: none, block: 1}}", "has 'block'"),
        ("models: {A: {from: Divisive, lesion: none, blocks: [6]}}", "numbers from 1 to 5"),
        ("models: {A: {from: Divisive, lesion: 'my:edit', blocks: 1}}", "gets the whole model"),
        ("models: {A: {from: A, lesion: none}}", "A is a lesion itself"),
        ("models: {A: {from: B, lesion: none}}\npretrained: {B: 'timm:x'}", "B is pretrained"),
        ("models: {A: {from: B, lesion: none, blocks: [2]}, B: [{divisive: {blocks: [1]}}]}", "no divisive .* block 2"),
        (f"{NO_POOL}sweep: {{models: [A]}}", "sweep.models: A is a lesion"),
        (f"{NO_POOL}exceptions: {{cifar100: {{A: {{second_filter: 5}}}}}}", "made from, DivisiveBatch"),
    ],
)
def test_a_bad_lesion_is_refused(plan, text, message):
    with pytest.raises(UserError, match=message):
        plan(text)


def test_why_shares_the_runs_of_pilot_and_trains_no_lesion_in_a_group():
    why = Plan(study("why"))
    assert set(Plan(study("pilot")).runs) < set(why.runs)
    groups = groups_of(why, True)
    assert {len(groups[run.id]) for run in why.runs.values() if run.parent} == {1}
    assert why.pairs_that_ask_why("cifar100") == why.pairs["cifar100"] and len(why.pairs["cifar100"]) == 14


def test_each_control_of_why_differs_from_its_baseline_in_one_thing():
    why = Plan(study("why"))
    runs = {run.model: run for run in why.runs.values() if not run.parent}
    unlike = {
        model: {name: own for name, (own, _) in runs[model].recipe.differences_from(runs[baseline].recipe).items()}
        for model, baseline in why.pairs["cifar100"]
        if model in runs
    }
    distances = [abs(np.subtract.outer(range(count), range(count))) for count in LAYOUTS["cifar100"].channels]
    totals = [(0.1 / 10 * np.exp(-each / 10) * (each <= 40)).sum(axis=1).mean() for each in distances]
    assert unlike == {
        "DivisiveBatchAlpha1": {"initial_alpha": 1},
        "FrozenAlpha1": {"options": [{"learn": []}, {}]},
        "AllChannels": {"options": [{"pool": "all"}, {}], "initial_alpha": pytest.approx(totals, abs=5e-4)},
        "Unsquared": {"options": [{"exponent": 1}, {}]},
    }


def test_lesions_reach_only_their_own_figure_the_comparisons_and_the_gathered_measurements(tmp_path):
    rules = Rules(tmp_path, "demo", models={"A": {"from": "DivisiveBatch", "lesion": "none"}})
    with_lesions = {
        name
        for name, rule in rules.rules.items()
        if any(run.parent for each in selections_of(rule).values() for run in rules.plan.select(each))
    }
    measurements = rules.study.targets.measurements()
    stems = ["why", *(f"{verb}_{name}" for verb in ("measure", "compare") for name in measurements)]
    assert with_lesions == {
        "why",
        "comparison",
        *(f"{stem}_{part}" for stem in stems for part in ("cifar100", "imagenet")),
    }
    assert rules.study.path("figures/why.png") in rules.study.targets.tables_and_figures(None)
