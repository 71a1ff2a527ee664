"""The points and the classes that the manifold measurements are given."""

import shutil
from collections import OrderedDict
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import as_folders, pictures, study
from torch import nn

import divnorm
from divnorm.analysis import manifold_capacity
from divnorm.analysis.manifolds.classes import least_correlated_classes
from divnorm.data.images import Images
from divnorm.data.loose import packed_split
from divnorm.measure import manifold_features, manifold_samples
from divnorm.measure.manifold_features import Features
from divnorm.measure.manifold_samples import Sampling, choose_classes
from divnorm.results.plan import Plan
from divnorm.spec.load import BUILT_IN
from divnorm.workflow.costs import dataset_size

OPERATIONS = ["wide", "relu", "narrow"]


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = OrderedDict(wide=nn.Conv2d(3, 4, 3, 2), relu=nn.ReLU(inplace=True), flat=nn.Flatten())
    return nn.Sequential(layers | {"narrow": nn.Linear(900, 30)}).eval().requires_grad_(False)


@pytest.fixture
def pixels():
    """Six classes of eight images."""
    rng = np.random.default_rng(0)
    images = rng.integers(100, size=(6, 1, 3, 32, 32)) + rng.integers(156, size=(6, 8, 3, 32, 32))
    return torch.from_numpy(images.astype(np.uint8)).flatten(0, 1)


def features_of(model, pixels, operations=OPERATIONS):
    return Features(model, pixels.split(10), lambda images: images - 0.5, operations)


def test_one_pass_serves_all_operations_and_less_memory_changes_nothing(model, pixels, monkeypatch):
    monkeypatch.setattr(manifold_features, "BLOCK_UNITS", 128)
    features, seen = features_of(model, pixels), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    together = {name: features.projected(name, 60, 1) for name in OPERATIONS}
    assert sum(seen) == len(pixels)
    np.testing.assert_allclose(together["narrow"], model(pixels / 255 - 0.5), atol=1e-5)
    monkeypatch.setattr(manifold_features, "MOST_HELD_BYTES", 4 * len(pixels) * 300)
    features = features_of(model, pixels)
    for name in reversed(OPERATIONS):
        np.testing.assert_array_equal(features.projected(name, 60, 1), together[name])
        np.testing.assert_array_equal(features_of(model, pixels, [name]).projected(name, 60, 1), together[name])


def test_an_operation_that_is_not_projected_may_span_several_passes(model, pixels, monkeypatch):
    monkeypatch.setattr(manifold_features, "BLOCK_UNITS", 8)
    monkeypatch.setattr(manifold_features, "MOST_HELD_BYTES", 4 * len(pixels) * 16)
    found = features_of(model, pixels, ["narrow"]).projected("narrow", 60, 1)
    np.testing.assert_allclose(found, model(pixels / 255 - 0.5), atol=1e-5)


@pytest.mark.parametrize("by_class", [False, True])
def test_the_measures_are_those_of_the_plain_projection(model, pixels, by_class):
    features = features_of(model, pixels, ["relu"])
    quickly = partial(features.projected_by_class, classes=6) if by_class else features.projected

    def measures(project):
        clouds = (project("relu", 60, seed).reshape(6, 8, -1) for seed in range(40))
        results = (manifold_capacity(each, n_probes=30, rank=0) for each in clouds)
        return pd.DataFrame((each.capacity, each.radius, each.dimension, each.correlation) for each in results)

    ours, plain = measures(quickly), measures(features.projected_plainly)
    assert not ours.equals(plain)
    assert ((ours.mean() - plain.mean()).abs() < 3 * np.hypot(ours.sem(), plain.sem())).all()


def test_a_layer_of_few_dimensions_is_projected_plainly(model, pixels):
    features = features_of(model, pixels[:, :1, :1, :1].expand(-1, 3, 32, 32))
    np.testing.assert_array_equal(features.projected("wide", 60, 1), features.projected_plainly("wide", 60, 1))


def packed(folder, **options):
    return packed_split(as_folders(pictures(per_class=6, **options), folder / "source"), "train", None, folder)


@pytest.fixture
def choose(model, monkeypatch):
    """Checks the chosen classes, and tells whether images were read to choose them."""
    calls, real = [], manifold_samples._least_correlated
    monkeypatch.setattr(manifold_samples, "_least_correlated", lambda *given: calls.append(1) or real(*given))

    def choose(folder, classes=2, images=6):
        def chosen(network):
            return {"label": choose_classes(network, network.data("train"), sampling)}

        calls.clear()
        sampling = Sampling(classes, "least-correlated", images, 1, 100, 0)
        found = divnorm.measure(
            model, lambda network: pd.DataFrame(chosen(network)), images=folder, mean=[0] * 3, std=[1] * 3
        )
        data = Images(folder, "train", torch.device("cpu"))
        members = [np.flatnonzero(data.packed.labels == label)[:images] for label in np.unique(data.packed.labels)]
        means = [data.plain(each).mean(dim=0).flatten().numpy() for each in members]
        assert found.label.tolist() == least_correlated_classes(means, classes).tolist()
        return bool(calls)

    return choose


def test_classes_are_chosen_once_for_the_images_and_settings(choose, tmp_path):
    folder = packed(tmp_path / "first")
    inside = sorted(folder.iterdir())
    assert [choose(folder), choose(folder)] == [True, False]
    assert [choose(folder, classes=3), choose(folder, images=2), choose(folder)] == [True, True, False]
    assert sorted(folder.iterdir()) == inside
    shutil.rmtree(folder)
    packed(tmp_path / "second", seed=5).rename(folder)
    assert [choose(folder), choose(folder)] == [True, False]


def test_a_kept_choice_that_is_damaged_or_cannot_be_written_is_made_again(choose, tmp_path):
    folder = packed(tmp_path)
    choose(folder)
    (kept,) = tmp_path.glob(".packed.classes-*")
    kept.write_text(kept.read_text().replace("[", "[0, "))
    assert choose(folder)
    kept.unlink()
    kept.mkdir()
    assert choose(folder) and choose(folder)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_study_has_enough_dimensions_to_simulate_capacity(name):
    """Half of all labellings of 2N points are separable in N dimensions (Cover, 1965). Fewer may give only a bound."""
    settings = study(name)
    manifolds = settings.analyses.manifolds
    for dataset, runs in Plan(settings).main_runs.items():
        if settings.part_of(dataset) == "imagenet" or settings.repeat_on_cifar:
            classes = min(manifolds.classes, dataset_size(settings, runs[0].recipe.data)[0])
            assert classes * manifolds.images <= 2 * manifolds.dimensions, dataset
