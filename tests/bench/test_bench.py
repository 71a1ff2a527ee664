"""What the benchmarks compute and report. Their times are not tested."""

import json
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT
from typer.testing import CliRunner

from divnorm.analysis import manifold_capacity
from divnorm.bench import manifold_tasks, manifolds, tasks
from divnorm.bench.result import Ratio
from divnorm.bench.tasks import DirectNorm, operations
from divnorm.bench.timing import Timing, seconds_of, time_in_turns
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


def test_the_command_reports_ratios_of_its_own_timings():
    options = (
        "steps epoch counts --network cifar100 --width 0.02 --batch-size 8 --repeats 2 --device cpu --threads 1 --json"
    )
    found = json.loads(subprocess.check_output([Path(sys.executable).with_name("divnorm"), "bench", *options.split()]))
    steps, epoch, counts = found["benchmarks"]
    assert found["hardware"]["threads"] == 1 and "width 0.02, batch 8" in steps["title"]
    augmentation, batch, divisive, more = (each["value"] for each in counts["ratios"])
    assert 0 < augmentation < 15 and 0 < more == divisive - batch <= 30
    for part, slow, quick in ((steps, "DivisiveBatch", "Batch"), (epoch, "real", "bare")):
        assert part["ratios"][0]["value"] == part["timings"][slow]["median"] / part["timings"][quick]["median"]
        assert all(0 < each["fastest"] <= each["median"] <= each["slowest"] for each in part["timings"].values())


def test_peak_memory_is_the_tasks_own_and_not_the_parents():
    ballast = np.ones(50_000_000)
    (timing,) = time_in_turns({"nothing": partial(partial, dict)}, repeats=1, threads=1).values()
    assert 1e6 < timing.peak_bytes < ballast.nbytes


def test_operations_that_do_no_work_are_not_counted():
    assert operations(lambda: torch.empty(2, 3).fill_(1).T[0].exp()) == {"aten::fill_.Scalar": 1, "aten::exp": 1}


def test_a_time_is_for_one_call(monkeypatch):
    calls = []
    monkeypatch.setattr(time, "perf_counter", lambda: 2.0 * len(calls))
    assert seconds_of(partial(calls.append, None), 5) == 2.0


def test_a_ratio_has_three_digits_and_a_count_is_whole():
    assert [str(Ratio("x", value)) for value in (1.2, 1234)] == ["x: 1.20", "x: 1234"]


def bench_manifolds(activations):
    options = ["--repeats", "1", "--device", "cpu", "--activations", str(activations)]
    return CliRunner().invoke(app, ["bench", "manifolds", *options], catch_exceptions=False).output


def test_manifolds_are_those_of_the_file(tmp_path, monkeypatch):
    clouds = np.random.default_rng(0).standard_normal((8, 6, 40))
    np.save(tmp_path / "layer.npy", clouds)
    facts = manifolds.analysis(tmp_path / "layer.npy", batched=False)()
    assert facts["capacity"] == pytest.approx(manifold_capacity(clouds).capacity)
    monkeypatch.setattr(manifolds, "PAPER_SHAPE", (4, 5, 20))
    monkeypatch.setattr(manifolds, "_whole_analyses", lambda _: [])  # four more processes would each import torch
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
