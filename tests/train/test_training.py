import copy
import json
import os
import re
import signal

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CLASSES, as_pickles, pictures
from safetensors.numpy import load_file

from divnorm import hardware, load_model
from divnorm.data.loader import Batches
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.files import short_hash
from divnorm.nn.fused import choice
from divnorm.results.record import read_record
from divnorm.spec.datasets import DataSpec
from divnorm.train.execute import train
from divnorm.train.learner import Stream
from divnorm.train.stopping import Interrupted
from divnorm.train.trainer import Trainer

CPU = {"device": "cpu", "threads": 1}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def trainer_of(run, packed, device="cpu", precision="float32"):
    return Trainer(run.recipe, run.seed, Batches(packed, "train", torch.device(device)), precision)


def outcome(run):
    weights = {name: values.tobytes() for name, values in load_file(run.folder / "model.safetensors").items()}
    history = pd.read_csv(run.folder / "history.csv").drop(columns="seconds")
    return weights, history.to_csv(), (run.folder / "predictions.csv").read_text()


def crash():
    raise SystemError("as if killed")


def terminate_twice():
    os.kill(os.getpid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)


def train_until(monkeypatch, run, packed, at, event, **options):
    real_step = Trainer.step

    def step(self, epoch, number, *batch):
        real_step(self, epoch, number, *batch)
        if (epoch, number) == at:
            event()

    with monkeypatch.context() as patch, pytest.raises((Interrupted, SystemError)):
        patch.setattr(Trainer, "step", step)
        train(run, packed, **CPU, **options)


@pytest.mark.parametrize("model", ["DivisiveBatch", "Divisive"])
def test_steps_are_those_of_a_textbook_loop(model, small_run, packed):
    trainer = trainer_of(small_run(model, weight_decay=0.05), packed)
    plain = copy.deepcopy(trainer.model)
    groups = [
        {
            "params": [value for name, value in plain.named_parameters() if ("divisive" in name) == divisive],
            "weight_decay": decay,
        }
        for divisive, decay in ((False, 0.05), (True, 0))
    ]
    optimizer = torch.optim.SGD(groups, lr=0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    losses, correct = [], []
    for epoch in (1, 2, 3):
        images, labels = next(trainer.feed(epoch, 5 if epoch == 2 else 0))
        trainer.step(epoch, 0, images, labels)
        trainer._seed_torch(Stream.DROPOUT, epoch, 0)
        logits = plain(images)
        each = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        optimizer.zero_grad()
        each.mean().backward()
        if model == "Divisive":
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses += each.tolist()
        correct += (logits.argmax(1) == labels).tolist()
    torch.testing.assert_close(trainer.model.state_dict(), plain.state_dict())
    assert trainer.running_score() == pytest.approx((np.mean(losses), 100 * np.mean(correct)), rel=1e-5)


def test_all_models_see_the_same_images_for_a_seed(small_run, packed):
    def seen(model, seed):
        trainer, images = trainer_of(small_run(model, seed), packed), []
        trainer.model.register_forward_pre_hook(lambda _model, inputs: images.append(inputs[0]))
        for step, batch in enumerate(trainer.feed(2)):
            trainer.step(2, step, *batch)
        assert sorted(np.concatenate(trainer.feed.batches(2))) == list(range(44))
        return torch.cat(images)

    assert torch.equal(seen("NoNorm", 0), seen("DivisiveLayer", 0))
    assert not torch.equal(seen("NoNorm", 0), seen("NoNorm", 1))


def test_a_run_is_recorded_and_loads_as_it_was_scored(small_run, packed):
    run = small_run(epochs=6, drop_every=5)
    train(run, packed, **CPU, keep_epochs=[0, 2])
    record, history = read_record(run.folder), pd.read_csv(run.folder / "history.csv")
    assert {path.name for path in run.folder.glob("[!.]*")} == {
        *("model.safetensors", "history.csv", "predictions.csv", "run.json"),
        *("epoch000.safetensors", "epoch002.safetensors"),
    }
    assert (record.status, record.precision) == ("learned", "float32")
    assert history.learning_rate[1:].tolist() == [0.01] * 5 + [0.001]
    assert history.loc[0, ["block3_lam", "block3_k"]].tolist() == [10, 10]

    model, validation = load_model(str(run.folder)), Batches(packed, "validation", torch.device("cpu"))
    assert not model.training and list(model.classes) == CLASSES
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (model.mean, model.std))
    logits = model((validation.plain(np.arange(20)) - mean) / std)
    predictions = pd.read_csv(run.folder / "predictions.csv")
    assert logits.argmax(1).tolist() == predictions.prediction.tolist()
    assert record.validation_accuracy == pytest.approx(100 * (predictions.label == predictions.prediction).mean())
    assert load_model(run.folder, epoch=2).block1.divisive.beta.item() == pytest.approx(history.block1_beta[2])
    with pytest.raises(UserError, match="epoch001"):
        load_model(run.folder, epoch=1)


@pytest.mark.parametrize("model", ["DivisiveBatch", "Divisive"])
def test_an_interrupted_run_ends_as_an_uninterrupted_one(model, small_run, packed, monkeypatch):
    whole, broken, other = small_run(model), small_run(model, results="broken"), small_run(model, seed=1)
    train(whole, packed, **CPU)
    train(other, packed, **CPU)
    train_until(monkeypatch, broken, packed, (1, 1), crash)  # before any save
    train_until(monkeypatch, broken, packed, (1, 5), terminate_twice)  # on an epoch's last step
    train_until(monkeypatch, broken, packed, (2, 4), crash, save_every_seconds=0)
    newest = broken.folder / "resume.safetensors"
    newest.write_bytes(newest.read_bytes()[:-100])
    train_until(monkeypatch, broken, packed, (3, 5), terminate_twice)
    train(broken, packed, device="cpu", threads=2)
    assert outcome(broken) == outcome(whole) != outcome(other)
    assert [place["threads"] for place in read_record(broken.folder).resumed_on] == [1, 1, 1]
    assert not list(broken.folder.glob("resume*"))


def test_a_run_does_not_resume_on_other_images(small_run, packed, monkeypatch, tmp_path):
    run = small_run()
    train_until(monkeypatch, run, packed, (1, 1), terminate_twice)
    pack(DataSpec(name="cifar100"), as_pickles(pictures(11, seed=1), tmp_path / "source"), tmp_path / "other")
    with pytest.raises(UserError, match="other images"):
        train(run, tmp_path / "other", **CPU)
    assert (run.folder / "resume.safetensors").exists()


def test_saved_state_that_does_not_fit_the_model_is_kept(small_run, packed, monkeypatch):
    run, state = small_run(), Trainer.state
    train_until(monkeypatch, run, packed, (1, 1), terminate_twice)
    monkeypatch.setattr(Trainer, "state", lambda trainer: state(trainer) | {"added": torch.zeros(1)})
    with pytest.raises(UserError, match="does not fit the model, in added"):
        train(run, packed, **CPU)
    assert (run.folder / "resume.safetensors").exists()


def test_a_record_from_a_later_release_asks_for_an_upgrade(small_run, packed):
    run = small_run(epochs=1)
    train(run, packed, **CPU)
    path = run.folder / "run.json"
    content = json.loads(path.read_text().replace('"epochs":', '"warm_up": 1, "epochs":'))
    del content["checksum"]
    path.write_text(json.dumps(content | {"checksum": short_hash(content)}))
    with pytest.raises(UserError, match=r"settings\.warm_up.*upgrade"):
        load_model(run.folder)


def test_a_diverged_run_is_recorded(small_run, packed):
    run = small_run("NoNorm", learning_rate=1e12, stabilizer={"calibrate": False, "clip_norm": None})
    train(run, packed, **CPU)
    record = read_record(run.folder)
    assert (record.status, record.validation_accuracy, record.epochs_completed) == ("diverged", None, 0)
    with pytest.raises(UserError, match="diverged"):
        load_model(run.folder)


def test_a_run_below_twice_chance_failed_to_learn(small_run, packed):
    run = small_run("Layer", learning_rate=1e-12, epochs=1)
    train(run, packed, **CPU)
    assert read_record(run.folder).status == "failed_to_learn"
    assert read_record(run.folder).validation_accuracy < 50


def test_bounds_in_use_are_counted(small_run, packed):
    trainer = trainer_of(small_run(learning_rate=1e-9), packed)
    trainer.model.block2.divisive.k.data.fill_(-5)
    for step in range(3):
        trainer.step(1, step, *next(trainer.feed(1, step)))
    values = trainer.scalars()
    assert (values["block2_k"], values["block2_k_at_bound"]) == pytest.approx((0.001, 0.5))
    assert sum(value for name, value in values.items() if name.endswith("at_bound")) == 0.5


@pytest.mark.parametrize("settings", [{"momentum": 0}, {"drop_last": True}, {"training_accuracy": "after-epoch"}])
def test_optional_settings_take_effect(settings, small_run, packed):
    usual, other = small_run(epochs=1), small_run(epochs=1, **settings)
    train(usual, packed, **CPU)
    train(other, packed, **CPU)
    assert outcome(usual) != outcome(other)


def test_a_bfloat16_step_is_near_a_float32_one(small_run, packed):
    losses = []
    for precision in ("float32", "bfloat16"):
        trainer = trainer_of(small_run(), packed, precision=precision)
        trainer.step(1, 0, *next(trainer.feed(1, 0)))
        losses.append(trainer.running_score()[0])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)


def test_precision_follows_the_processor(monkeypatch):
    cpu = torch.device("cpu")
    monkeypatch.setattr(hardware, "_cpu_fact", lambda _: "sse avx2")
    assert hardware.choose_precision("auto", cpu) == "float32"
    with pytest.raises(UserError, match=r"training\.precision"):
        hardware.choose_precision("bfloat16", cpu)
    monkeypatch.setattr(hardware, "_cpu_fact", lambda _: "sse avx2 amx_bf16")
    assert hardware.choose_precision("auto", cpu) == "bfloat16"


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_an_error_that_names_driver_and_build(small_run, packed):
    with pytest.raises(UserError, match=r"driver: .* torch build: 2"):
        train(small_run(), packed, device="cuda", threads=1)


@needs_gpu
def test_a_run_learns_on_a_gpu(small_run, packed):
    run = small_run(epochs=6, drop_every=5, precision="auto")
    train(run, packed, device="cuda", threads=1)
    assert (read_record(run.folder).status, read_record(run.folder).hardware["device"]) == ("learned", "cuda")


def test_every_path_trains_alike_and_is_recorded(small_run, packed):
    losses = {}
    for wanted, taken in {"auto": "fused", "banded": "banded", "plain": "plain"}.items():
        run = small_run(results=wanted, epochs=1)
        train(run, packed, **CPU, divisive_path=wanted)
        assert read_record(run.folder).divisive_path == taken
        losses[taken] = pd.read_csv(run.folder / "history.csv").training_loss[1]
    assert list(losses.values()) == pytest.approx([losses["plain"]] * 3, rel=1e-4) and len(set(losses.values())) > 1
    assert trainer_of(small_run("Batch"), packed).divisive_path is None


def test_without_kernels_a_run_falls_back_and_logs_why_unless_they_are_demanded(
    small_run, packed, monkeypatch, run_log
):
    monkeypatch.setattr(choice, "_checked", lambda *_: "no kernels today")
    with pytest.raises(UserError, match=r"no kernels today\. Set divisive_path"):
        train(small_run(), packed, **CPU, divisive_path="fused")
    train(run := small_run(epochs=1), packed, **CPU)
    assert read_record(run.folder).divisive_path == "banded"
    start, slow_path, *_ = run_log()[-4:]
    assert start.startswith(run.label) and re.fullmatch("Slow path: .*banded.*no kernels today", slow_path)


def test_the_log_of_a_resumed_run_has_the_accuracy_of_every_epoch(small_run, packed, monkeypatch, run_log):
    train_until(monkeypatch, run := small_run(), packed, (3, 1), terminate_twice)
    train(run, packed, **CPU)
    logged = re.findall(r"epoch (\d)/3: .* training ([\d.]+)%, validation ([\d.]+)%", "\n".join(run_log()))
    stored = pd.read_csv(run.folder / "history.csv")[["epoch", "training_accuracy", "validation_accuracy"]][1:]
    assert np.array(logged, float) == pytest.approx(stored.to_numpy(), abs=0.005)


def test_a_run_that_never_saved_is_recorded_as_it_was_finally_trained(small_run, packed, monkeypatch):
    train_until(monkeypatch, run := small_run(epochs=1), packed, (1, 1), crash, divisive_path="plain", layer_code="old")
    train(run, packed, **CPU, divisive_path="banded", layer_code="new")
    record = read_record(run.folder)
    assert (record.divisive_path, record.layer_code, record.resumed_on) == ("banded", "new", [])
