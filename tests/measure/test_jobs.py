"""The measuring job on a small trained run, in this process."""

import signal
from importlib import import_module
from types import SimpleNamespace

import pytest
from helpers import as_pickles, pictures
from rules import Rules

from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.measure import gini
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.steps import Steps
from divnorm.report import gather
from divnorm.spec.families import Selection
from divnorm.train.execute import train
from divnorm.train.stopping import Interrupted
from divnorm.workflow import job
from divnorm.workflow.code_hash import Code, Measurement


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measuring")
    (folder / "my_ids.py").write_text('def rows(checkpoint):\n    return [{"id": "007", "block": "1.10"}]\n')
    rules = Rules(
        folder,
        "demo",
        datasets={"cifar100": "cifar100", "imagenet": None},
        only_models="Batch",
        seeds=1,
        device="cpu",
        network={"width": 0.05},
        training={"batch_size": 8, "precision": "float32", "augmentation": "flip"},
        analyses={"manifolds": {"samples": 2}, "gini": {"images": None}, "attacks": {"points": 2}},
        measurements={"ids": {"function": "my_ids:rows"}},
    )
    plan = rules.plan
    pack(plan.datasets["cifar100"], as_pickles(pictures(per_class=18), folder / "source"), plan.packed("cifar100"))
    train(plan.main_runs["cifar100"][0], plan.packed("cifar100"), device="cpu", threads=1)
    return rules


@pytest.fixture
def plan(rules):
    return rules.plan


@pytest.fixture
def measuring(rules, plan, monkeypatch, tmp_path):
    monkeypatch.chdir(rules.folder)
    monkeypatch.syspath_prepend(rules.folder)
    monkeypatch.setattr(job, "frozen_study", lambda: plan.study)
    run = plan.main_runs["cifar100"][0]

    def prepare(name, function):
        code, settings = str(Code(function)), plan.study.analyses.of(name)
        file = run.folder / Measurement.of(plan.study, name, code, settings).file
        arguments = run.id, tmp_path / file.name, code, repr(settings)
        return SimpleNamespace(file=file, start=lambda: job.measure(*arguments))

    return prepare


@pytest.mark.parametrize(
    ("name", "function", "module", "step"),
    [
        ("manifolds_simulated", "simulation:measure", "analysis.manifolds.simulation", "_trial"),
        ("manifolds_relu", "mean_field:at_relus", "measure.mean_field", "measure_manifolds"),
        ("attacks", "attacks:measure", "measure.attacks", "attack"),
        ("gini", "gini:measure", "measure.gini", "record_activations"),
    ],
)
def test_a_stopped_measurement_goes_on_to_the_same_numbers(name, function, module, step, measuring, monkeypatch):
    measurement, module = measuring(name, f"divnorm.measure.{function}"), import_module(f"divnorm.{module}")
    real, calls, stop_at = getattr(module, step), [], None

    def counted(*arguments, **options):
        calls.append(step)
        if len(calls) == stop_at:
            signal.raise_signal(signal.SIGTERM)
        return real(*arguments, **options)

    monkeypatch.setattr(module, step, counted)
    measurement.start()
    whole, steps = measurement.file.read_text(), len(calls)
    measurement.file.unlink()
    stop_at = steps + steps // 2 + 1
    with pytest.raises(Interrupted):
        measurement.start()
    assert not measurement.file.exists()
    measurement.start()
    assert measurement.file.read_text() == whole
    assert len(calls) == 2 * steps + 1  # only the step that was cut off is repeated
    assert not list(measurement.file.parent.glob(".*"))


def test_a_measurement_that_got_no_further_fails_instead_of_requeuing_for_ever(measuring, monkeypatch):
    measurement, real, calls = measuring("gini", "divnorm.measure.gini:measure"), gini.record_activations, []
    measurement.file.unlink(missing_ok=True)

    def stopped_in_the_second_step(*arguments, **options):
        calls.append(1)
        if len(calls) > 1:
            signal.raise_signal(signal.SIGTERM)
        return real(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(gini, "record_activations", stopped_in_the_second_step)
        with pytest.raises(Interrupted):
            measurement.start()
        with pytest.raises(UserError, match=r"slurm\.max_minutes"):
            measurement.start()
    measurement.start()
    assert measurement.file.exists()


def test_steps_outlive_a_kill_unless_they_are_damaged_or_of_something_else(tmp_path):
    file = tmp_path / "steps.json"
    Steps(file, "weights", save_every_seconds=0).once("a", lambda: 0.1)
    assert Steps(file, "weights").once("a", lambda: 7) == 0.1
    assert Steps(file, "other weights").once("a", lambda: 7) == 7
    for damaged in (file.read_text().replace("0.1", "0.2"), file.read_text()[:-5], "[]"):
        file.write_text(damaged)
        assert Steps(file, "weights").once("a", lambda: 7) == 7


def test_gathering_keeps_a_users_text(rules, measuring, tmp_path):
    measuring("ids", "my_ids:rows").start()
    gather.write(rules.results("ids", Selection("cifar100", measurements=("ids",))), tmp_path / "ids")
    assert (tmp_path / "ids.csv").read_text().splitlines()[1].startswith("007,1.10,Batch,0,")


def test_a_checkpoint_without_a_file_of_steps_can_serve_several_measurements(plan):
    checkpoint = Checkpoint(plan.main_runs["cifar100"][0].folder, plan.packed("cifar100"))
    counts = [gini.measure(checkpoint, signed="abs", images=images).images[0] for images in (2, 3)]
    assert counts == [2, 3]
