"""Training with variants of the layer, and with a user's layers and networks."""

import pandas as pd
import pytest
import torch
from helpers import as_folders, pictures, study

import divnorm
from divnorm import DivisiveNorm, load_model
from divnorm.analysis import record_activations
from divnorm.data.images import Images
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.measure.checkpoint import Checkpoint
from divnorm.results.plan import Plan
from divnorm.results.record import read_record
from divnorm.spec.datasets import DataSpec
from divnorm.train.execute import train
from divnorm.train.learner import Learner


@pytest.fixture
def run_of(tmp_path):
    def run_of(model, **training):
        training = {"epochs": 2, "batch_size": 8, "precision": "float32", "augmentation": "flip", **training}
        settings = {"models": {"Mine": model}, "only_models": "Mine", "seeds": 1, "network": {"width": 0.05}}
        return Plan(study("paper", results_dir=tmp_path, training=training, **settings)).main_runs["cifar100"][0]

    return run_of


def test_no_divisive_layer_gets_the_weights_decay(run_of):
    model = ["divisive", "own_parts:Wrapped", {"divisive": {"pool": "learned"}}, "batch"]
    after = []
    for decay in (0, 0.5):
        learner = Learner(run_of(model, weight_decay=decay).recipe, 0, 4, torch.device("cpu"), "float32")
        learner.step(1, 0, torch.randn(8, 3, 32, 32, generator=torch.Generator().manual_seed(0)), torch.arange(8) % 4)
        after.append(learner.model.state_dict())
    paths = tuple(f"{path}." for path, layer in learner.model.named_modules() if isinstance(layer, DivisiveNorm))
    same = {name for name in after[0] if torch.equal(after[0][name], after[1][name])}
    assert len(paths) == 15 and {name for name in after[0] if name.startswith(paths)} <= same
    assert not {"block1.conv.weight", "block1.own_parts_Wrapped.gain"} & same


def test_what_is_frozen_stays_and_all_scalars_are_in_the_history(run_of, packed):
    run = run_of([{"divisive": {"learn": ["beta"]}}, {"own_parts:Wrapped": {"blocks": 1}}], divisive_weight_decay=0.1)
    train(run, packed, device="cpu", threads=1)
    history, model = pd.read_csv(run.folder / "history.csv"), load_model(run.folder)
    changes = history.nunique() > 1
    assert list(changes[["block1_lam", "block5_k", "block1_own_parts_Wrapped_inner_lam"]]) == [False] * 3
    assert list(changes[["block1_beta", "block5_beta", "block1_own_parts_Wrapped_inner_k"]]) == [True] * 3
    assert history.block1_own_parts_Wrapped_gain.iloc[-1] == pytest.approx(model.block1.own_parts_Wrapped.gain.item())


@pytest.mark.parametrize("network", ["own_parts:Small", "vgg11"])
def test_another_network_is_trained_and_loaded(network, run_of, packed):
    run = run_of({"network": network, "norms": [{"divisive": {"k": 1}}, "batch"]}, epochs=4)
    train(run, packed, device="cpu", threads=1)
    loss, stored = pd.read_csv(run.folder / "history.csv").training_loss, pd.read_csv(run.folder / "predictions.csv")
    ((images, _),) = Images(packed, "validation", torch.device("cpu")).standardised(99, None)
    assert loss[4] < loss[1] and load_model(run.folder)(images).argmax(dim=1).tolist() == list(stored.prediction)


def test_two_classes_do_not_need_a_perfect_score(run_of, tmp_path):
    splits = {name: (images[labels < 2], labels[labels < 2]) for name, (images, labels) in pictures(16).items()}
    splits["test"][1][0] ^= 1  # one wrong label
    pack(DataSpec(name="cifar100"), as_folders(splits, tmp_path / "source"), tmp_path / "packed")
    train(run := run_of(["batch"], epochs=5), tmp_path / "packed", device="cpu", threads=1)
    assert (read_record(run.folder).status, read_record(run.folder).validation_accuracy) == ("learned", 100 * 15 / 16)


def test_at_epoch_0_batch_norm_normalizes_and_other_sizes_of_image_are_scaled(run_of, packed, tmp_path):
    train(
        run := run_of(["square", "batch"], epochs=1, learning_rate=1e-4),
        packed,
        device="cpu",
        threads=1,
        keep_epochs=[0],
    )
    start = Checkpoint(run.folder, packed, epoch=0)
    images = torch.cat([batch for batch, _ in start.batches("train")])
    (outputs,) = record_activations(start.model, images, operations=["block2.batch"])
    assert outputs["block2.batch"].std().item() == pytest.approx(1, abs=0.3) and not start.model.training

    large = {"test": (pictures()["test"][0].repeat(2, axis=1).repeat(2, axis=2), pictures()["test"][1])}
    seen = divnorm.measure(
        load_model(run.folder),
        lambda own: [{"side": next(own.batches())[0].shape[-1]}],
        images=as_folders(large, tmp_path / "large") / "test",
    )
    assert seen.side[0] == 32


def test_random_weights_are_not_taken_for_pretrained(tmp_path):
    plan = Plan(study(results_dir=tmp_path, data_dir=tmp_path, pretrained={"Random": "own_parts:untrained"}))
    with pytest.raises(UserError, match="other weights each time"):
        train(plan.main_runs["shapes224"][-1], plan.packed("shapes224"), device="cpu", threads=1)
