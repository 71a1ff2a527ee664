"""What must not change unnoticed: the keys of runs, what training computes, and what releases stored."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CLASSES, ROOT, as_folders, pictures, study

from divnorm import load_model
from divnorm.data.pack import pack
from divnorm.data.packed import PackedSplit
from divnorm.results.measurement import read_origin
from divnorm.results.plan import Plan, Run
from divnorm.results.record import read_record, read_start
from divnorm.spec.datasets import DataSpec
from divnorm.spec.load import BUILT_IN
from divnorm.spec.recipe import RECIPE_VERSION
from divnorm.spec.resolve import recipe
from divnorm.train.execute import train

STORED = ROOT / "tests/reference/stored/version1"
PAPERS_ALPHA = {"alone": {"alpha": 0.1}}
STABILIZER = {"calibrate": True, "clip_norm": 1}


@pytest.mark.parametrize(
    ("name", "model", "part", "key"),
    [
        ("paper", "Group", "cifar100", "82a25ee1d1"),
        ("paper", "NoNorm", "cifar100", "df6926c792"),
        ("paper", "LRN", "imagenet", "dbffd11d47"),
        ("authors-code", "Divisive", "imagenet", "3c5a3b5675"),
    ],
)
def test_keys(name, model, part, key):
    assert recipe(study(name), model, part).key == key


@pytest.mark.parametrize(
    ("name", "model", "part", "more", "key"),
    [
        ("paper", "Divisive", "cifar100", {}, "480e72e8d2"),
        ("paper", "Divisive", "imagenet", {}, "0a59716a35"),
        ("laptop", "Divisive", "imagenet", {}, "85bed32e6b"),
        ("paper", "LRN", "imagenet", {"without": []}, "348d1c3243"),
    ],
)
def test_stored_runs_with_the_stabilizer_are_found_by_turning_it_on(name, model, part, more, key):
    assert recipe(study(name, stabilizer=STABILIZER | more, divisive=PAPERS_ALPHA), model, part).key == key


@pytest.mark.parametrize("name", BUILT_IN)
def test_no_built_in_study_has_a_stabilized_run(name):
    recipes = [run.recipe for run in Plan(study(name)).runs.values()]
    assert {(each.calibrate, each.clip_norm) for each in recipes} == {(False, None)}


def test_divisive_starts_alpha_at_1_and_at_the_papers_value_in_the_sweep():
    def alphas(runs):
        return {block["alpha"] for run in runs if run.model == "Divisive" for block in run.recipe.network.divisive}

    plan = Plan(study("paper"))
    assert (alphas(plan.main_runs["cifar100"]), alphas(plan.sweep_runs)) == ({1}, {0.1})
    assert " ".join(run.recipe.key for run in plan.sweep_runs if run.model == "Divisive") == (
        "9eb1951e2f 2aa9c4eeb2 34a41b522e 570eaffe0e 794104b35b 38e011f0c6 1cfa2dcea0 fa66edc825 "
        "baafd95238 2e66229520 9750929c7a 54a70393a5 2b1fb6d14f 313c495654 3c44f09249 128820fb22"
    )


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"seeds": 2, "threads": 1, "device": "cpu", "keep_epochs": [1], "name": "other", "data_dir": "x"}, []),
        ({"training": {"epochs": {"imagenet": 5}, "validation_resize": "square"}, "packing": {"short_side": 300}}, []),
        ({"network": {"groups": 8}}, ["Group", "DivisiveGroup"]),
        ({"stabilizer": {"clip_norm": 2}}, ["Divisive"]),
        ({"stabilizer": {"without": []}}, []),
        ({"stabilizer": {"calibrate": True, "without": []}}, ["NoNorm", "Divisive"]),
        ({"divisive": {"alone": {"k": 1}}}, ["Divisive"]),
        ({"divisive": {"alone": {"k": [0.5] * 5}}}, []),
    ],
)
def test_a_setting_changes_only_the_keys_of_the_runs_it_affects(settings, changed):
    paper, other = study("paper"), study("paper", **settings)
    models = paper.models_in("cifar100")
    assert [
        name for name in models if recipe(paper, name, "cifar100").key != recipe(other, name, "cifar100").key
    ] == changed


@pytest.mark.parametrize(
    ("model", "dataset", "losses"),
    [
        ("Divisive", "shapes32", [2.118809, 2.155874, 2.119335]),
        ("DivisiveBatch", "shapes32", [2.29824, 2.170739, 2.07978]),
        ("DivisiveGroup", "shapes32", [2.102944, 2.205555, 1.990807]),
        ("DivisiveLayer", "shapes32", [2.184303, 2.091171, 2.07756]),
        ("LRN", "shapes224", [2.09949, 2.083857, 2.065558]),
    ],
)
def test_losses(model, dataset, losses, tmp_path):
    """If these move by more than rounding, raise RECIPE_VERSION and pin them anew."""
    training = {"epochs": 2, "drop_every": 1, "batch_size": 12, "precision": "float32"}
    part = "cifar100" if dataset == "shapes32" else "imagenet"
    small = {"network": {"width": 0.05}, "packing": {"generated_per_class": 4}, "datasets": {part: dataset}}
    stabilized = {"stabilizer": STABILIZER | {"without": []}, "divisive": PAPERS_ALPHA}
    run = Run(model, recipe(study("paper", training=training, **stabilized, **small), model, part), 0, tmp_path)
    pack(run.recipe.data, None, tmp_path / "packed")
    train(run, tmp_path / "packed", device="cpu", threads=1)
    history = pd.read_csv(run.folder / "history.csv")
    assert RECIPE_VERSION == 1
    assert [*history.training_loss[1:], history.validation_loss[2]] == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize(("folder", "error"), [("packed-raw", 0), ("packed-file", 15)])
def test_packed_data_of_version_1_open(folder, error):
    packed, (images, labels) = PackedSplit(STORED / folder, "train"), pictures(per_class=2)["train"]
    assert packed.manifest.classes == CLASSES and len(packed) == 8
    for index, label in enumerate(packed.labels):
        assert (
            np.abs(images[labels == label] - np.asarray(packed.image(index), float)).mean(axis=(1, 2, 3)).min() <= error
        )


def test_the_same_pictures_keep_their_fingerprint_and_order(tmp_path):
    pack(DataSpec(name="cifar100"), as_folders(pictures(per_class=2), tmp_path / "source"), tmp_path / "packed")
    now, then = (PackedSplit(folder, "train") for folder in (tmp_path / "packed", STORED / "packed-raw"))
    assert (now.manifest.fingerprint, now.manifest.mean) == (then.manifest.fingerprint, then.manifest.mean)
    assert np.array_equal(now.all_pixels(), then.all_pixels()) and np.array_equal(now.labels, then.labels)


def test_runs_and_measurements_of_version_1_open(tmp_path):
    (finished,), (unfinished,) = (STORED.glob(f"{name}/runs/*/*/seed0") for name in ("finished", "unfinished"))
    record, model = read_record(finished), load_model(finished)
    assert finished.parent.name == f"{record.model}-{record.settings.key}"
    assert read_origin(next(finished.glob("measurements/*.csv")), record).settings == {"kind": "pearson"}

    run = Run(
        record.model, read_start(unfinished).settings, 0, shutil.copytree(STORED / "unfinished", tmp_path / "results")
    )
    train(run, STORED / "packed-raw", device="cpu", threads=1)
    assert len(read_record(run.folder).resumed_on) == 1
    torch.testing.assert_close(load_model(run.folder).state_dict(), model.state_dict(), rtol=1e-3, atol=1e-4)
