"""Runs that train in one job, on one feed."""

import io
import logging
import os
import signal
from collections import Counter

import pandas as pd
import pytest
import torch
from filelock import FileLock
from helpers import as_folders, pictures, study

from divnorm.data import loader
from divnorm.data.pack import pack
from divnorm.networks import probe
from divnorm.results.layer_probe import layers_in
from divnorm.results.plan import Plan, Run
from divnorm.results.record import LOCK, is_finished, read_record
from divnorm.spec.resolve import recipe
from divnorm.train import member
from divnorm.train.execute import Companion, train
from divnorm.train.feed import Feed
from divnorm.train.stopping import Interrupted
from divnorm.train.trainer import Trainer
from divnorm.workflow.groups import groups_of, name_of

CPU = {"device": "cpu", "threads": 1}
pytestmark = pytest.mark.xdist_group("together")
MODELS = "Batch", "DivisiveBatch", "NoNorm"


def outcome(run):
    history = pd.read_csv(run.folder / "history.csv").drop(columns="seconds").to_csv()
    record = read_record(run.folder)
    return (run.folder / "model.safetensors").read_bytes(), history, record.validation_accuracy_augmented


def together(runs, packed, **options):
    """Returns the text of each companion's log."""
    logs = [io.StringIO() for _ in runs[1:]]
    companions = [Companion(run, log=logging.StreamHandler(log)) for run, log in zip(runs[1:], logs, strict=True)]
    train(runs[0], packed, companions=companions, **CPU | options)
    return [log.getvalue() for log in logs]


@pytest.fixture
def group(small_run):
    """The last has fewer epochs, and the first is calibrated on a batch of its own."""
    return lambda results: [small_run(model, results=results, epochs=2 if model == "NoNorm" else 3) for model in MODELS]


_ALONE = []


@pytest.fixture
def alone(group, packed):
    for run in [] if _ALONE else group("alone"):
        train(run, packed, **CPU)
        _ALONE.append(outcome(run))
    return _ALONE


@pytest.fixture
def before_each_step(monkeypatch):
    real = Trainer.step

    def install(event):
        monkeypatch.setattr(Trainer, "step", lambda self, *rest: (event(self, *rest[:2]), real(self, *rest)))

    return install


def stop_at(place):
    def event(_trainer, *at):
        if at == place:
            os.kill(os.getpid(), signal.SIGTERM)

    return event


def test_weights_are_the_same_together_or_alone_interrupted_or_not(group, alone, packed, before_each_step, run_log):
    logs = together(whole := group("whole"), packed)
    assert list(map(outcome, whole)) == alone
    assert [log.count("epoch ") for log in logs] == [3, 2] and logs[0].startswith(whole[1].label)

    runs = group("broken")  # each is left at another place, and one has not begun
    for stopped, place in ((runs[:2], (1, 2)), (runs[1:2], (1, 5)), (runs[:1], (2, 3)), (runs, (2, 4))):
        before_each_step(stop_at(place))
        with pytest.raises(Interrupted):
            together(stopped, packed)
    steps = Counter()
    before_each_step(lambda trainer, *_: steps.update([trainer.recipe.key]))
    together(runs, packed)
    assert list(map(outcome, runs)) == alone
    assert sorted(steps.values()) == [1, 7, 7]  # all were saved together, and none repeats a step


def test_a_job_probes_each_layer_once_and_each_run_stores_only_its_own(small_run, packed, monkeypatch):
    real, probed = probe._cases, []
    monkeypatch.setattr(probe, "_cases", lambda name: probed.append(name) or real(name))
    together(runs := [small_run(model, epochs=1) for model in ("Batch", "NoNorm")], packed)
    assert sorted(probed) == ["alexnet layout=cifar100", "batch"]
    assert all(read_record(run.folder).layer_probe.keys() == layers_in(run.recipe.network) for run in runs)


@pytest.mark.parametrize("faulty", [0, 1])
def test_a_run_that_raises_leaves_and_the_others_go_on(faulty, group, alone, packed, before_each_step, run_log):
    runs = group("results")

    def event(trainer, *at):
        if at == (2, 1) and trainer.recipe == runs[faulty].recipe:
            raise KeyError("a mistake in a layer")

    before_each_step(event)
    if faulty:
        assert "Error: 'a mistake in a layer'" in together(runs, packed)[0]
    else:
        with pytest.raises(KeyError, match="a mistake"):
            together(runs, packed)
    assert [outcome(run) if is_finished(run.folder) else None for run in runs] == [
        None if number == faulty else each for number, each in enumerate(alone)
    ]


def test_a_run_that_diverges_leaves_and_the_others_go_on(small_run, group, alone, packed, monkeypatch):
    monkeypatch.setattr(member, "STEPS_BETWEEN_CHECKS", 2)
    doomed = small_run("NoNorm", learning_rate=1e12, stabilizer={"calibrate": False, "clip_norm": None})
    together([doomed, *(runs := group("results"))], packed)
    assert read_record(doomed.folder).status == "diverged" and list(map(outcome, runs)) == alone


@pytest.mark.parametrize("room", [1, 2])
@pytest.mark.parametrize("needs_room", [(Trainer, "step"), (loader.Batches, "standardise")])
def test_too_little_memory_gives_several_rounds(room, needs_room, group, alone, packed, monkeypatch):
    present, begin, real = [], member.Member.begin, getattr(*needs_room)

    def crowded(*arguments):
        if sum(each.is_training for each in present) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(*arguments)

    monkeypatch.setattr(member.Member, "begin", lambda self, trainer: (present.append(self), begin(self, trainer)))
    monkeypatch.setattr(*needs_room, crowded)
    together(runs := group("results"), packed)
    assert list(map(outcome, runs)) == alone and len(present) > len(runs)


def test_a_run_that_does_not_fit_even_alone_is_an_error(group, packed, before_each_step):
    def event(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    before_each_step(event)
    with pytest.raises(torch.OutOfMemoryError):
        together(group("results"), packed)


def test_a_companion_that_is_locked_or_began_on_other_threads_is_left_to_its_own_job(group, packed, before_each_step):
    own, locked, other = group("results")
    before_each_step(stop_at((1, 1)))
    with pytest.raises(Interrupted):
        train(other, packed, device="cpu", threads=2)
    before_each_step(lambda *_: None)
    locked.folder.mkdir(parents=True)
    with FileLock(locked.folder / LOCK):
        together([own, locked, other], packed)
    assert [is_finished(run.folder) for run in (own, locked, other)] == [True, False, False]


def test_a_users_network_cannot_affect_another_run(packed, tmp_path):
    models = {"Mine": {"network": "own_parts:Meddler", "norms": []}}
    settings = [
        study("paper", models=models, training={"epochs": 2, "batch_size": 8, "precision": "float32", "momentum": each})
        for each in (0.9, 0.5)
    ]
    shared, separate = (
        [Run("Mine", recipe(each, "Mine", "cifar100"), 0, tmp_path / name) for each in settings] for name in "ab"
    )
    together(shared, packed)
    for run in separate:
        train(run, packed, **CPU)
    assert list(map(outcome, shared)) == list(map(outcome, separate))


def test_each_photograph_is_decoded_once_in_each_epoch(tmp_path, monkeypatch):
    training = {"epochs": 2, "batch_size": 4, "precision": "float32"}
    settings = study("laptop", only_models=list(MODELS), network={"width": 1 / 32}, training=training)
    runs = Plan(settings.model_copy(update={"results_dir": tmp_path})).main_runs["imagenette"]
    pack(runs[0].recipe.data, as_folders(pictures(2), tmp_path / "source"), tmp_path / "packed")
    decoded, validated, pixels_of, centre_crop = Counter(), Counter(), loader.pixels_of, loader.Batches._centre_crop
    monkeypatch.setattr(loader, "pixels_of", lambda file: (decoded.update([bytes(file)]), pixels_of(file))[1])
    monkeypatch.setattr(
        loader.Batches, "_centre_crop", lambda self, index: (validated.update([index]), centre_crop(self, index))[1]
    )
    together(runs, tmp_path / "packed")
    assert [read_record(run.folder).epochs_completed for run in runs] == [2, 2, 2]
    assert list(decoded.values()) == [2] * 8 and list(validated.values()) == [1] * 8


def test_the_papers_runs_form_few_groups_and_a_cpu_trains_each_alone():
    plan = Plan(study("paper"))
    groups = {name_of(group): group for group in groups_of(plan, True).values()}
    assert sorted(run.id for group in groups.values() for run in group) == sorted(plan.runs)
    assert Counter(map(len, groups.values())) == {8: 30, 9: 7, 7: 1}  # the seeds; ImageNet and the sweep's 61 cells
    assert {len(group) for group in groups_of(plan, False).values()} == {1}
    assert {len(group) for group in groups_of(Plan(study("pilot", runs_per_job=7)), False).values()} == {4}


def test_runs_of_a_group_get_the_same_batches(packed):
    vary = {
        "training.batch_size": [4, 8],
        "training.drop_last": [False, True],
        "training.augmentation": ["flip", "pad-crop"],
        "training.learning_rate": [0.1, 0.01],
    }
    plan = Plan(study("pilot", seeds=2, only_models=["Batch"], vary=vary))
    data = loader.Batches(packed, "train", torch.device("cpu"))
    for group in groups_of(plan, True).values():
        one, other = (torch.cat([images for images, _ in Feed(run.recipe, run.seed, data)(1)]) for run in group)
        assert torch.equal(one, other)
