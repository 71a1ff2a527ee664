"""What the benchmarks compute and report. Their times are not tested."""

import json
import pickle
import re
import time
from functools import partial

import numpy as np
import pytest
import torch
from helpers import ROOT
from typer.testing import CliRunner

from divnorm.analysis import manifold_capacity
from divnorm.bench import manifold_tasks, manifolds, tasks, training
from divnorm.bench.tasks import DirectNorm, operations
from divnorm.bench.timing import SHORTEST_SAMPLE, Timing, time_in_turns
from divnorm.cli import app
from divnorm.errors import UserError

CASES = np.load(ROOT / "tests/reference/layer/cases.npz")


@pytest.mark.parametrize("case", CASES["names"])
def test_the_direct_form_is_the_authors_layer(case):
    layer = DirectNorm(*CASES[f"{case}_params"].tolist())
    output = layer(torch.tensor(CASES[f"{case}_input"]))
    gradients = torch.autograd.grad((output * torch.tensor(CASES[f"{case}_upstream"])).sum(), list(layer.parameters()))
    for result, part in ((output.detach(), "output"), (torch.stack(gradients), "grad_params")):
        expected = CASES[f"{case}_{part}"]
        assert np.abs(result.numpy() - expected).max() <= 1e-4 * np.abs(expected).max()


def test_the_direct_form_keeps_several_times_its_input():
    facts = tasks.layers(tasks.Machine("cpu", 1), "direct", [(4, 32, 5, 5)])()
    assert facts["activations"] == 3200 and 4 * 3200 * 4 < facts["kept_bytes"] < 8 * 3200 * 4


@pytest.fixture
def in_this_process(monkeypatch):
    """Each task runs once, without a process that would import torch again. Its time is its place in the list."""

    def run_once(builders, *_, **__):
        facts = {name: pickle.loads(pickle.dumps(build))()() or {} for name, build in builders.items()}
        return {name: Timing(place, place, place, 1, facts[name]) for place, name in enumerate(facts, start=1)}

    for module in (manifolds, training):
        monkeypatch.setattr(module, "time_in_turns", run_once)


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *arguments, "--device", "cpu", "--threads", "1"], catch_exceptions=False)


def test_the_command_runs_its_tasks_and_names_each_ratio_the_right_way_up(in_this_process):
    options = "steps epoch counts --network cifar100 --width 0.02 --batch-size 8 --json"
    found = json.loads(bench(*options.split()).stdout)
    steps, epoch, counts = found["benchmarks"]
    assert found["hardware"]["threads"] == 1 and "width 0.02, batch 8" in steps["title"]
    augmentation, batch, divisive, more = (each["value"] for each in counts["ratios"])
    assert 0 < augmentation < 15 and 0 < more == divisive - batch <= 30
    for part in (steps, epoch):
        above, below = (part["timings"][name]["median"] for name in part["ratios"][0]["name"].split(" over "))
        assert part["ratios"][0]["value"] == above / below != 1


def test_each_task_gets_the_time_of_one_call_and_the_memory_of_its_own_process():
    ballast = np.ones(50_000_000)
    builders = {"nothing": partial(partial, dict), "sleep": partial(partial, time.sleep, 0.01)}
    nothing, sleep = time_in_turns(builders, repeats=1, threads=1).values()
    assert 0 < nothing.fastest < 0.01 <= sleep.fastest <= sleep.median <= sleep.slowest
    assert sleep.fastest < SHORTEST_SAMPLE  # for which it was repeated
    assert 1e6 < nothing.peak_bytes < ballast.nbytes


def test_operations_that_do_no_work_are_not_counted():
    assert operations(lambda: torch.empty(2, 3).fill_(1).T[0].exp()) == {"aten::fill_.Scalar": 1, "aten::exp": 1}


def bench_manifolds(activations):
    return bench("manifolds", "--activations", str(activations)).output


def test_manifolds_are_those_of_the_file(tmp_path, monkeypatch, in_this_process):
    clouds = np.random.default_rng(0).standard_normal((8, 6, 40))
    np.save(tmp_path / "layer.npy", clouds)
    facts = manifolds.analysis(tmp_path / "layer.npy", batched=False)()
    assert facts["capacity"] == pytest.approx(manifold_capacity(clouds).capacity)
    monkeypatch.setattr(manifolds, "PAPER_SHAPE", (4, 5, 20))
    monkeypatch.setattr(manifolds, "_whole_analyses", lambda _: [])  # the next test has those
    normal, real = bench_manifolds(tmp_path / "layer.npy").split("layer.npy, 8 x 6 x 40")
    assert "10 x features" in normal and "nnls over batched" in real


@pytest.mark.parametrize("analysis", [manifold_tasks.mean_field, manifold_tasks.simulation])
def test_the_plain_manifold_analyses_find_the_same(analysis):
    ours, plain = (analysis(10, 10, 100, 0.125, plain=plain)() for plain in (False, True))
    assert ours != plain and ours == pytest.approx(plain, rel=manifolds.SAMPLING_ERROR)


def test_solvers_that_disagree_are_not_compared():
    with pytest.raises(UserError, match="solvers differ in radius"):
        manifolds.check_agreement(*(Timing(1, 1, 1, 1, {"radius": radius}) for radius in (1, 1.001)))


@pytest.mark.parametrize(
    ("name", "message"), [("flat.npy", "shape (classes, images, features)"), ("absent.npy", "cannot read")]
)
def test_a_bad_file_is_refused(tmp_path, name, message):
    np.save(tmp_path / "flat.npy", np.ones((3, 4)))
    with pytest.raises(UserError, match=re.escape(message)):
        bench_manifolds(tmp_path / name)
