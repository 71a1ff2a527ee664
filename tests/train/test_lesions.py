"""Lesions against closed forms, and as stored runs."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import rewrite_record, study

from divnorm import DivisiveNorm, load_model
from divnorm.data.loader import Batches
from divnorm.errors import UserError
from divnorm.networks.build import build_network
from divnorm.networks.lesions import apply_lesion, lesioned_weights
from divnorm.results.plan import Plan
from divnorm.results.record import Parent, check_alike, check_parent, read_record
from divnorm.spec.recipe import LesionRecipe
from divnorm.spec.resolve import network_recipe
from divnorm.train.execute import train
from divnorm.train.feed import Feed

CPU = {"device": "cpu", "threads": 1}
LAM, ALPHA, BETA, K, REACH, CHANNELS = 0.75, 0.6, 0.8, 2.0, 3, 12
LINE = np.array(
    [
        [ALPHA / LAM * math.exp(-abs(c - j) / LAM) * (abs(c - j) <= REACH) for j in range(CHANNELS)]
        for c in range(CHANNELS)
    ]
)
MAPS = torch.rand(2, CHANNELS, 3, 3, generator=torch.Generator().manual_seed(0)) * 3
SQUARES = MAPS.double().numpy() ** 2


def lesioned(edit, seed=0, model=None, blocks=None):
    if model is None:
        model = DivisiveNorm(LAM, ALPHA, BETA, K, channels=CHANNELS)
        model.block = 1
    apply_lesion(model, LesionRecipe(edit=edit, blocks=blocks, images=0, parents_epochs=1), seed)
    return model


def assert_divides_by(layer, pool):
    np.testing.assert_allclose(layer(MAPS).detach(), SQUARES / (K * (1 + pool)) ** BETA, rtol=1e-5)


def test_intact_uniform_self_and_none_have_their_closed_forms():
    own, total = ALPHA / LAM, LINE.sum(axis=1)[:, None, None]
    mean_of_others = (SQUARES.sum(axis=1, keepdims=True) - SQUARES) / (CHANNELS - 1)
    assert_divides_by(lesioned("intact"), np.einsum("cj,njhw->nchw", LINE, SQUARES))
    assert_divides_by(lesioned("uniform"), own * SQUARES + (total - own) * mean_of_others)
    assert_divides_by(lesioned("self"), total * SQUARES)
    assert_divides_by(lesioned("none"), 0)


def test_shuffled_is_the_line_in_another_order_with_each_channels_own_total():
    place = np.random.default_rng([5, 0]).permutation(CHANNELS)
    pool = ALPHA / LAM * SQUARES
    for c in range(CHANNELS):
        near = {j: math.exp(-d / LAM) for j in range(CHANNELS) if 0 < (d := abs(place[c] - place[j])) <= REACH}
        mean = sum(weight * SQUARES[:, j] for j, weight in near.items()) / sum(near.values())
        pool[:, c] += (LINE[c].sum() - ALPHA / LAM) * mean
    assert_divides_by(lesioned("shuffled", seed=5), pool)
    assert not torch.allclose(lesioned("shuffled", seed=5).matrix, lesioned("shuffled", seed=6).matrix)


@pytest.mark.parametrize("edit", ["shuffled", "uniform"])
def test_a_learned_pool_with_empty_rows_keeps_its_totals(edit):
    weights = torch.rand(8, 8, generator=torch.Generator().manual_seed(0)).double() * (torch.arange(8) % 2)[:, None]
    after = lesioned_weights(weights, edit, np.random.default_rng(0))
    torch.testing.assert_close((after.sum(dim=1), after.diagonal()), (weights.sum(dim=1), weights.diagonal()))


@pytest.mark.parametrize(
    "options",
    [{"pool": pool} for pool in ("ring", "sheet", "cube", "all", "learned")] + [{"exponent": 1, "surround": 3}],
)
def test_intact_changes_no_variant(options):
    layer = DivisiveNorm(LAM, ALPHA, BETA, K, channels=CHANNELS, **options)
    layer.block = 1
    with torch.no_grad():
        (layer.matrix[0] if layer.pool == "learned" else layer.beta).sub_(0.3)  # some weights go below their bound
    before = layer(MAPS)
    torch.testing.assert_close(lesioned("intact", model=layer)(MAPS), before)


@pytest.mark.parametrize(("network", "start"), [("alexnet", "block3."), ("resnet18", "layer2.")])
def test_blocks_chooses_the_layers_in_any_network(network, start):
    settings = study(models={"A": {"network": network, "norms": ["batch", {"divisive": {"blocks": [2, 3, 5]}}]}})
    model = lesioned("none", model=build_network(network_recipe(settings, "A", "cifar100"), 4), blocks=(3,))
    layers = {path: layer for path, layer in model.named_modules() if isinstance(layer, DivisiveNorm)}
    edited = [path for path, layer in layers.items() if layer.pool == "learned"]
    assert edited and edited == [path for path in layers if path.startswith(start)]


def silence(model):
    model.logits.weight.zero_()
    model.logits.bias.zero_()


def remove_the_third_layer(model):
    model.block3.divisive = torch.nn.Identity()
    model.block1.conv.weight.mul_(-2)


def hide_in_a_hook(model):
    scale = model.block1.conv.weight.sum().item()
    model.logits.register_forward_hook(lambda _module, _inputs, logits: scale + logits)


def overflow(model):
    model.logits.weight.fill_(math.inf)


def another_model(model):
    return torch.nn.Sequential(model)


@pytest.fixture(scope="module")
def runs(packed, tmp_path_factory):
    edits = {
        each.__name__: f"{__name__}:{each.__name__}"
        for each in (silence, remove_the_third_layer, hide_in_a_hook, overflow, another_model)
    }
    edits |= {"intact": "intact", "shuffled": "shuffled", "none": "none"}
    models = {name.replace("_", ""): {"from": "DivisiveBatch", "lesion": edit} for name, edit in edits.items()}
    settings = study(
        "laptop",
        results_dir=str(tmp_path_factory.mktemp("results")),
        models=models,
        network={"width": 0.05},
        training={"epochs": 3, "batch_size": 4, "precision": "float32"},
    )
    runs = {run.model: run for run in Plan(settings).main_runs["cifar100"] if run.seed == 1}
    train(runs["DivisiveBatch"], packed, **CPU)
    assert read_record(runs["DivisiveBatch"].folder).status == "learned"
    return runs


def test_a_lesion_is_a_run_of_no_epochs_that_leaves_its_parent_alone(runs, packed):
    parent, run = runs["DivisiveBatch"], runs["none"]
    before = {path.name: path.read_bytes() for path in parent.folder.iterdir()}
    train(run, packed, **CPU)
    assert before == {path.name: path.read_bytes() for path in parent.folder.iterdir()}
    record, model, trained = read_record(run.folder), load_model(run.folder), load_model(parent.folder)
    assert (record.epochs_completed, record.augmented_draws) == (0, 10)
    assert record.parent.weights == read_record(parent.folder).files["model.safetensors"]
    assert all(torch.equal(weight, model.get_parameter(name)) for name, weight in trained.named_parameters())

    data, validation = (Batches(packed, split, torch.device("cpu")) for split in ("train", "validation"))
    with torch.no_grad():
        k, beta = (trained.block1.divisive.bounded()[name] for name in ("k", "beta"))
        batches = [
            trained.block1.conv(images).relu() ** 2 / k**beta for images, _ in Feed(run.recipe, 1, data)(epoch=0)
        ]
        predictions = torch.cat([model(images).argmax(dim=1) for images, _ in validation.standardised(64, None)])
    torch.testing.assert_close(model.block1.batch.running_mean, torch.cat(batches).mean(dim=(0, 2, 3)))
    variances = torch.stack([each.double().var(dim=(0, 2, 3)) for each in batches])
    np.testing.assert_allclose(model.block1.batch.running_var, variances.mean(dim=0), rtol=1e-4)  # sums in float32
    assert pd.read_csv(run.folder / "predictions.csv").prediction.tolist() == predictions.tolist()
    assert record.validation_accuracy == pytest.approx(100 * (predictions.numpy() == validation.packed.labels).mean())


def test_a_users_edit_is_applied_once_and_is_there_after_loading(runs, packed):
    train(run := runs["removethethirdlayer"], packed, **CPU)
    model = load_model(run.folder)
    assert isinstance(model.block3.divisive, torch.nn.Identity)
    assert torch.equal(model.block1.conv.weight, -2 * load_model(run.parent.folder).block1.conv.weight)


@pytest.mark.parametrize(("name", "message"), [("hideinahook", "cannot be loaded"), ("anothermodel", "another model")])
def test_an_edit_that_would_be_lost_is_refused(runs, packed, name, message):
    with pytest.raises(UserError, match=message):
        train(runs[name], packed, **CPU)
    assert not (runs[name].folder / "run.json").exists()


@pytest.mark.parametrize(("name", "status", "accuracy"), [("silence", "learned", 25), ("overflow", "diverged", 0)])
def test_a_lesion_keeps_its_accuracy_however_low(runs, packed, name, status, accuracy):
    train(runs[name], packed, **CPU)
    record = read_record(runs[name].folder)
    assert (record.status, record.validation_accuracy) == (status, accuracy)


@pytest.mark.parametrize("status", ["failed_to_learn", "diverged"])
def test_a_lesion_of_a_failed_run_has_that_status(runs, packed, tmp_path, status):
    run = replace(runs["none"], results_dir=tmp_path, parent=replace(runs["DivisiveBatch"], results_dir=tmp_path))
    shutil.copytree(runs["DivisiveBatch"].folder, run.parent.folder)
    rewrite_record(run.parent.folder, status=status)
    train(run, packed, **CPU)
    record = read_record(run.folder)
    assert (record.status, record.validation_accuracy is None) == (status, status == "diverged")


def test_a_lesion_of_other_weights_is_refused(runs, packed, tmp_path):
    for name in ("intact", "shuffled"):
        train(runs[name], packed, **CPU)
    parent, intact, shuffled = (runs[name].folder for name in ("DivisiveBatch", "intact", "shuffled"))
    records = {folder: read_record(folder) for folder in (parent, intact, shuffled)}
    check_alike(records, ())
    check_parent(shuffled, records[shuffled].parent, parent)
    with pytest.raises(UserError, match="no longer in"):
        check_parent(shuffled, records[shuffled].parent, tmp_path)

    stale = records[shuffled].model_copy(update={"parent": Parent(weights="0" * 64, arithmetic="")})
    with pytest.raises(UserError, match="other weights"):
        check_parent(shuffled, stale.parent, parent)
    for other in (parent, intact):
        with pytest.raises(UserError, match="same trained weights"):
            check_alike({other: records[other], shuffled: stale}, ())
