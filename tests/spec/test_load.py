import shutil
from pathlib import Path

import pytest
from helpers import ROOT, study

from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study
from divnorm.spec.study import Study


@pytest.fixture
def load(tmp_path):
    config = shutil.copytree(ROOT / "config", tmp_path / "config", ignore=shutil.ignore_patterns("local.yaml"))

    def load(text=None, local=None, **overrides):
        if local:
            (config / "local.yaml").write_text(local)
        if text is not None:
            (tmp_path / "mine.yaml").write_bytes(text.encode())
        return load_study(config, [] if text is None else [tmp_path / "mine.yaml"], overrides)

    return load


def test_the_paper_file_and_the_defaults_agree():
    assert study("paper").model_dump() == Study().model_dump()


def test_which_study_is_meant(load):
    assert load().name == "demo"
    assert load(local="study: paper").name == "paper"
    assert load(seeds=2).name == "paper"
    assert load(study="Laptop").name == "laptop"
    assert (load("seeds: 2").name, load("seeds: 2").training.epochs.cifar100) == ("mine", 90)
    assert load("seeds: 2", study="laptop").network.width.cifar100 == 0.25


def test_later_sources_win(load):
    assert load(local="threads: 3").threads == 3
    assert load("extends: demo").threads == 3
    assert load("extends: demo\nthreads: 4").threads == 4
    assert load("extends: demo\nthreads: 4", threads=5).threads == 5


def test_a_value_for_one_data_set_leaves_the_other(load):
    assert load("training: {epochs: {cifar100: 3}}").training.epochs.model_dump() == {
        "cifar100": 3,
        "imagenet": 90,
    }
    assert load("extends: laptop\ntraining: {batch_size: 7}").training.batch_size.imagenet == 7
    assert load("extends: laptop\nstabilizer: {clip_norm: null}").stabilizer.clip_norm.cifar100 is None
    assert load(study="paper", datasets={"imagenet": "null"}).dataset_in("imagenet") is None


def test_a_file_extends_its_neighbour(load, tmp_path):
    (tmp_path / "base.yaml").write_text("extends: laptop\nseeds: 7\nname: base")
    loaded = load("extends: base.yaml")
    assert (loaded.name, loaded.seeds.cifar100, loaded.network.width.cifar100) == ("mine", 7, 0.25)


CLEAN = "extends: laptop\nonly_models: [Batch]\ntraining:\n  weight_decay: 0.0002\n  epochs: 3\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.0002", "2e-4"),
        CLEAN.replace("3", "'3'"),
        CLEAN.replace("3", "3.0"),
        CLEAN.replace("[Batch]", "batch"),
        CLEAN + "network:\nseeds:\nmodels:\ndatasets:\n",
        CLEAN + "models: {BATCH: [Batch]}\n",
        "training: {epochs: 3, weight_decay: 0.0002}\nonly_models: [Batch]\nextends: laptop",
    ],
)
def test_the_same_file_saved_another_way(load, text):
    assert list(Plan(load(text)).runs) == list(Plan(load(CLEAN)).runs)


def test_a_home_folder_is_expanded(load):
    assert load("sources: {cifar100: ~/cifar}").sources.cifar100 == Path.home() / "cifar"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {epoch: 3}", r"mine.yaml: unknown setting training.epoch. Did you mean 'epochs'\?"),
        ("epochs: 3", "under 'training'"),
        ("seeds: {imagenette: 1}", "Did you mean 'imagenet'"),
        ("training: {epochs: 0}", "mine.yaml: training.epochs: 0 should be greater than or equal to 1"),
        ("training: {epochs: yes}", "training.epochs: True should be a number"),
        ("training: {learning_rate: .nan}", "training.learning_rate: nan should be a finite"),
        ("training: {momentum: }", "training.momentum has no value"),
        ("training: {epochs: }", "training.epochs has no value"),
        ("training: 3", "training should hold"),
        ("seeds: 1000000", "seeds: 1000000 should be less than or equal to 1000"),
        ("models: {Mine: [bach]}", "models.Mine: 'bach' .* Did you mean 'batch'"),
        ("models: {Mine: [batch, batch]}", "twice"),
        ("models: {Mine: }", r"write \[\]"),
        ("models: {'a b; c': []}", "letters, digits"),
        ("name: ../up", "letters, digits"),
        ("name: runs", "taken"),
        ("only_models: [Bach]", "only_models: .* Did you mean 'Batch'"),
        ("divisive: {alone: {lam: 0}}", "divisive.alone.lam: 0 should be greater"),
        ("divisive: {alone: {beta: [1, 2]}}", "at least 5"),
        ("exceptions: {cifar100: {Batch: {width: 2}}}", "unknown setting exceptions.cifar100.Batch.width"),
        ("network: {groups: 5}", "network.groups: 5 should divide"),
        ("network: {second_filter: 4}", "odd"),
        ("keep_epochs: [91]", "past the last epoch"),
        ("datasets: {cifar100: null, imagenet: null}", "both are left out"),
        ("seeds: 1\nseeds: 2", "mine.yaml, line 2: 'seeds' is set twice"),
        ("training:\n\tepochs: 2", "mine.yaml, line 2"),
        ("- seeds", "key: value"),
        ("extends: mine.yaml", "loop"),
        ("extends: lapto", "Did you mean 'laptop'"),
    ],
)
def test_a_bad_setting_is_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_the_site_file_cannot_change_a_run(load):
    with pytest.raises(UserError, match=r"local\.yaml: training belongs in a study file"):
        load(local="training: {epochs: 1}")


def test_two_studies_at_once_are_refused(load):
    with pytest.raises(UserError, match="both demo and laptop"):
        load("extends: demo", study="laptop")
