"""The settings with which a researcher goes beyond the paper."""

from collections import Counter

import pytest
from helpers import ROOT
from rules import Rules

from divnorm.claims.evidence import EVIDENCE
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.families import Selection, all_but_lrn, family
from divnorm.spec.load import load_study
from divnorm.spec.study import Study

DESIGN = """
models:
  SquareBatch: [square, batch]
  Frozen: [{divisive: {learn: [], blocks: [1, 2]}}, batch]
  Ring: [{divisive: {pool: ring, alpha: 1}}, batch]
  Mine: [{"my_layers:Norm": {radius: 3}}]
  DivisiveResNet: {network: resnet18, norms: [batch, divisive]}
pretrained: {ResNet18: "timm:resnet18.a1_in1k"}
datasets: {flowers: {like: imagenet}}
sources: {flowers: /data/flowers}
vary: {training.learning_rate: [0.003, 0.01]}
compare: [[DivisiveBatch, SquareBatch]]
figures: {mine: {function: "my_figures:draw", measurements: [gini]}}
"""


@pytest.fixture
def plan(tmp_path):
    def plan(text, **overrides):
        (tmp_path / "mine.yaml").write_text(f"extends: laptop\nresults_dir: {tmp_path}\n{text}")
        return Plan(load_study(ROOT / "config", [tmp_path / "mine.yaml"], overrides, with_local=False))

    return plan


def keys(plan, dataset="cifar100"):
    return {run.model: run.recipe.key for run in plan.main_runs[dataset]}


def test_the_claims_rest_on_the_papers_models_data_and_settings_alone(plan):
    usual, mine = plan(""), plan(DESIGN)
    for source in EVIDENCE.values():
        assert [run.id for run in mine.select(source)] == [run.id for run in usual.select(source)]
    assert not plan("vary: {training.learning_rate: [0.1, 0.2]}").select(EVIDENCE["cifar100"])
    replaced = plan("models: {DivisiveBatch: [{divisive: {alpha: 1}}, batch]}")
    assert "DivisiveBatch" not in {run.model for run in replaced.select(EVIDENCE["cifar100"])}


def test_jobs_read_the_same_study_from_its_frozen_copy(plan):
    mine = plan(DESIGN + "seeds: {flowers: [7, 3]}")
    assert Plan(Study.model_validate_json(mine.study.model_dump_json())).runs == mine.runs


def test_one_network_has_one_key_however_it_is_written(plan):
    found = keys(
        plan(
            "models:\n  A: [{divisive: {pool: line, exponent: 2, blocks: [5, 4, 3, 2, 1], k: 10}}, {batch: }]\n"
            "  B: {network: AlexNet, norms: [divisive, batch]}\n  C: [{divisive: {alpha: 1}}, batch]\n"
            "  D: [divisive, batch]\n  E: [{divisive: {learn: [k, lam]}}]\n  F: {divisive: {learn: [lam, k]}}\n"
            "exceptions: {cifar100: {D: {divisive: {alpha: 1}}}}"
        )
    )
    assert found["A"] == found["B"] == found["DivisiveBatch"] != found["C"] == found["D"]
    assert found["E"] == found["F"] != found["Divisive"]


def test_every_option_makes_other_runs(plan):
    options = ["exponent: 1", "pool: ring", "surround: 3", "learn: k", "blocks: 1", "lam: 3"]
    models = [f"[{{divisive: {{{option}}}}}]" for option in options] + [
        "[divisive, divisive]",
        "[{batch: {blocks: 1}}]",
    ]
    models += [
        "[divisive, {divisive: {k: 1}}]",
        "[{'a:B': {r: 1}}]",
        "[{'a:B': {r: 2}}]",
        "{network: vgg11, norms: []}",
    ]
    found = keys(plan("models:\n" + "".join(f"  M{number}: {model}\n" for number, model in enumerate(models))))
    assert len(set(found.values())) == len(found) == 8 + len(models)


def test_vary_crosses_only_what_affects_a_model(plan):
    text = "only_models: [Batch, DivisiveBatch]\nvary: {training: {epochs: [3, 1e1]}, divisive.combined.k: [1, 10]}"
    mine = plan(text)
    assert list(keys(mine)) == [
        "Batch (epochs=3)",
        "Batch (epochs=10.0)",
        *(f"DivisiveBatch (epochs={epochs}, combined.k={k})" for epochs in (3, 10.0) for k in (1, 10)),
    ]
    direct = plan("", training={"epochs": 10}, divisive={"combined": {"k": 1}})
    assert keys(mine)["DivisiveBatch (epochs=10.0, combined.k=1)"] == keys(direct)["DivisiveBatch"]
    assert [second for _, second in mine.pairs["cifar100"]] == ["Batch (epochs=3)"] * 2 + ["Batch (epochs=10.0)"] * 2
    pair = ("Batch (epochs=3)", "Batch (epochs=10.0)")
    assert plan(text, compare=[pair]).pairs["cifar100"] == [pair]
    assert list(keys(plan(text, vary={"training.epochs": [], "divisive.combined.k": []}))) == ["Batch", "DivisiveBatch"]


def test_varied_models_keep_their_families_and_their_colours(tmp_path):
    rules = Rules(tmp_path, "laptop", vary={"training.batch_size": [32, 128]})
    mine = rules.plan
    for choice, has, lacks in ((family("batch"), "NoNorm", "Group"), (all_but_lrn, "Divisive", "LRN")):
        counts = Counter(run.name for run in mine.select(Selection("imagenet", choice)))
        assert counts[has] >= 2 and not counts[lacks]
    added = rules.inputs("table2", Selection("cifar100")).added_models
    assert "Batch (batch_size=32)" in added and "Batch (batch_size=128)" not in added


def test_the_divisive_weight_decay_reaches_a_users_layer(plan):
    mine = plan("models: {Mine: ['a:B', batch]}\nvary: {training.divisive_weight_decay: [0, 0.1]}")
    assert {run.recipe.divisive_weight_decay for run in mine.main_runs["cifar100"] if run.name == "Mine"} == {
        0,
        0.1,
    }


def test_lists_of_seeds_share_a_studys_runs(plan):
    shares = [set(plan(f"seeds: {seeds}\nsweep: {{models: []}}").runs) for seeds in ("[2, 0]", "[1]", "3")]
    assert shares[0] | shares[1] == shares[2] and not shares[0] & shares[1]


def test_an_added_data_set_has_the_settings_of_the_one_it_is_like(plan):
    text = "datasets: {flowers: {like: imagenet}, cifar10: {like: cifar100}}\ntraining: {epochs: {flowers: 5}}"
    mine = plan(text)
    flowers, cifar10 = (mine.main_runs[name][0].recipe for name in ("flowers", "cifar10"))
    assert (flowers.epochs, flowers.batch_size, flowers.data.dataset.title) == (5, 32, "flowers")
    assert (cifar10.epochs, cifar10.batch_size, cifar10.data.dataset.title) == (12, 128, "CIFAR-10")
    assert mine.download("cifar10") and not mine.download("flowers")
    assert plan(text, training={"epochs": 2}).main_runs["flowers"][0].recipe.epochs == 2
    assert "flowers" not in plan(text, datasets={"flowers": None}).datasets


@pytest.mark.parametrize("file", sorted(ROOT.glob("config/examples/*.yaml")), ids=lambda file: file.stem)
def test_the_examples_compare_all_that_they_train(file):
    plan = Plan(load_study(ROOT / "config", [file], with_local=False))
    assert {model for pair in plan.pairs["cifar100"] for model in pair} == {run.model for run in plan.runs.values()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {A: [{divisive: {pol: ring}}]}", "models.A: divisive has no option 'pol'. Did you mean 'pool'"),
        ("models: {A: [{divisive: {pool: torus}}]}", "divisive.pool: 'torus' should be 'line', 'ring'"),
        ("models: {A: [{divisive: {surround: 4}}]}", "surround: '4' should be odd"),
        ("models: {A: [{divisive: {learn: [lambda]}}]}", "not lambda"),
        ("models: {A: [{batch: {blocks: [6]}}]}", "batch.blocks: '6' should be less"),
        ("models: {A: [{divisive: ring}]}", "its options as"),
        ("models: {A: {network: resnet, norms: []}}", "Did you mean 'resnet18'"),
        ("models: {A: {network: resnet18}}", "needs its normalizations"),
        ("models: {A: {net: vgg11}}", "has 'net'"),
        ("pretrained: {A: resnet18}", "timm:NAME"),
        ("pretrained: {batch: 'timm:resnet18'}", "also the name"),
        ("pretrained: {A: 'timm:resnet18'}\ndatasets: {imagenet: null}", "set datasets.imagenet"),
        ("datasets: {cifar100: cifar10}", "a name of its own"),
        ("datasets: {flowers: imagenet}", "like: cifar100"),
        ("datasets: {Flowers: {like: imagenet}}", "lower-case"),
        ("datasets: {imagenette: {like: imagenet}}", "taken"),
        ("datasets: {cifar10: {like: imagenet}}", "32 pixels"),
        ("sources: {flowers: /data}", "unknown setting sources.flowers"),
        ("seeds: [1, 1]", "twice"),
        ("seeds: []", "at least 1"),
        ("vary: {training.learnig_rate: [1]}", "vary: unknown setting .* Did you mean 'learning_rate'"),
        ("vary: {training.learning_rate: [0.1, -1]}", "vary: training.learning_rate: -1 should be greater"),
        ("vary: {training.learning_rate: [0.1, 1e-1]}", "twice"),
        ("vary: {training.learning_rate: 0.1}", "list"),
        ("vary: {network.second_filter: [3, 4]}", "odd"),
        ("vary: {seeds: [1, 2]}", "cannot be varied"),
        ("compare: [[Batch, Bach]]", "compare: .* Did you mean 'Batch'"),
        ("compare: [Batch, Group]", "list"),
        ("figures: {a: {function: 'a:b', dataset: flowers}}", "no data set 'flowers'"),
    ],
)
def test_a_bad_setting_is_named(plan, text, message):
    with pytest.raises(UserError, match=message):
        plan(text)
