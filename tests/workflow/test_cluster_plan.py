"""What is asked of a cluster, and the commands that tell a user where things stand."""

import errno
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
import torch
from filelock import FileLock
from helpers import ROOT, as_folders, pictures, rewrite_record, study
from rich.console import Console
from torch.utils.flop_counter import FlopCounterMode

from divnorm.claims.conditions import can_decide
from divnorm.claims.evidence import EVIDENCE
from divnorm.claims.table import CLAIMS
from divnorm.cli.status import show
from divnorm.errors import UserError
from divnorm.hardware import log_slow_path
from divnorm.networks.build import build_network
from divnorm.results.plan import Plan
from divnorm.results.record import Start, read_record
from divnorm.spec.load import load_study
from divnorm.workflow.costs import Cost, measuring_threads, network_size, training, training_threads
from divnorm.workflow.logs import OutOfTime, as_job, log, log_to
from divnorm.workflow.resources import limits
from divnorm.workflow.start import priority


def test_the_paper_is_under_1000_jobs_and_the_plan_knows_their_cost(empty):
    site = {"account": 42, "gpu_partition": "fast", "cpu_partition": "short", "gpu_type": "h100"}
    empty.write("config/local.yaml", slurm=site)
    text = empty.snakemake("all_figures", "--profile", "slurm", "-n", study=None).text
    assert "Study: paper" in text and "sources.imagenet is not set" in text
    jobs = [
        {"rule": rule} | dict(re.findall(r"(\w+): (.*)", lines))
        for _, rule, lines in re.findall(r"^( *)rule (\w+):\n((?:\1    .*\n)*)", text, re.MULTILINE)
        if "slurm_account=42" in lines
    ]
    on_gpus = [job for job in jobs if {"gpu=1", "gpu_model=h100"} <= set(job["resources"].split(", "))]
    assert Counter(job["rule"] for job in on_gpus) == {"check_node": 1, "train": 8 * 30 + 9 + 61, "attacks": 9 + 8 * 4}
    assert all(f"slurm_partition={'fast' if job in on_gpus else 'short'}" in job["resources"] for job in jobs)
    groups = re.findall(r"Group job (\S+)", text)
    submitted = len(groups) + sum(not re.search("short_measurements|training_turns", job["resources"]) for job in jobs)
    assert 240 + 30 <= len(groups) == len(set(groups)) and submitted < 1000

    plan = empty.divnorm("plan", fails=True).text
    assert f"Slurm would get {submitted} jobs" in plan and "These hours are estimates" in plan
    core_hours = sum(
        int(job.get("threads", 1)) * int(re.search(r"expected_seconds=(\d+)", job["resources"])[1]) / 3600
        for job in jobs
        if job["rule"] != "check_node" and "expected_seconds" in job["resources"]
    )
    assert float(re.search(r"GPU-hours and ([\d.]+) core-hours", plan)[1]) == pytest.approx(core_hours, abs=0.2)
    assert re.search(r"imagenet: train +9 +[\d.]+ +[\d,.]+\n", plan)


def test_the_pilot_is_the_start_of_the_paper():
    pilot, paper = Plan(study("pilot")), Plan(study("paper"))
    assert len(pilot.runs) == 8 * 7 and pilot.runs.keys() < paper.runs.keys()
    in_order = sorted(paper.runs.values(), key=lambda run: -priority(paper, run))
    assert {run.dataset for run in in_order[:9]} == {"imagenet"}
    assert [run.seed for run in in_order[9 : 9 + 240]] == sorted([*range(30)] * 8)
    assert {run.id for run in in_order[9 : 9 + 56]} == pilot.runs.keys()


@pytest.mark.parametrize("name", ["pilot", "paper", "confirm", "authors-code"])
def test_the_ladder_in_the_docs_has_each_studys_runs_and_claims(name):
    plan = Plan(study(name))
    (row,) = re.findall(rf"^\| `{name}` .*", (ROOT / "docs/cluster.md").read_text(), re.MULTILINE)
    decided = sum(can_decide(claim, plan) for claim in CLAIMS)
    assert f"| {len(plan.runs)} |" in row and row.endswith(f"| {decided} of {len(CLAIMS)} |")


@pytest.mark.parametrize(
    ("error", "lasts"),
    [
        (UserError("no bfloat16"), True),
        (TypeError("in a user's layer"), True),
        (OSError(errno.EDQUOT, "quota"), True),
        (OSError(errno.ESTALE, "a file server's hiccup"), False),
        (MemoryError(), False),
        (RuntimeError("can't allocate memory"), False),
        (RuntimeError("CUDA error: unspecified launch failure"), False),
        (RuntimeError("mat1 and mat2 shapes cannot be multiplied"), True),
        (OutOfTime(), False),
    ],
)
def test_a_job_notes_an_error_that_more_time_or_memory_cannot_help(error, lasts, tmp_path, monkeypatch):
    monkeypatch.setenv("DIVNORM_FINAL_ERROR", str(tmp_path / "final"))
    with pytest.raises((SystemExit, type(error))), as_job():
        raise error
    assert (tmp_path / "final").exists() == lasts


def test_a_job_asks_for_the_cores_that_it_can_use_and_imagenet_for_room_for_its_images():
    def asked(together=9, **settings):
        plan = Plan(study("paper", seeds=1, **settings))
        jobs = [(plan.study, runs[0], plan.study.device == "cuda", runs[:together]) for runs in plan.main_runs.values()]
        threads = [*(training_threads(*job) for job in jobs), measuring_threads(plan.study, "imagenet")]
        return threads, [training(*job).gigabytes for job in jobs]

    threads, (small, large) = asked()
    assert threads == [2, 5, 1] and small < 8 and large > 50  # 1.3 million photographs of 35 kB
    assert [asked(together)[0][1] for together in (1, 4)] == [16, 10]
    assert asked(threads={"imagenet": 24}, memory_gb={"imagenet": 60}) == ([2, 24, 1], [small, 60])
    assert asked(device="cpu")[0] == [8, 16, 16]  # a run's last digits depend on these


def test_only_the_pilot_leaves_out_simulated_capacity():
    for name, runs in (("pilot", 0), ("paper", 4 * 4)):
        plan = Plan(study(name))
        assert len(plan.select(EVIDENCE["simulation on cifar100"])) == runs
        assert len(plan.select(EVIDENCE["manifolds on cifar100"])) == 4 * 4


def test_a_job_and_the_processes_that_it_starts_share_one_of_several_gpus(tmp_path):
    """`plan --time-steps` sets up once for each model, and `bench` once more in each task's process."""
    script = tmp_path / "job.py"
    script.write_text(
        """import subprocess, sys
from divnorm.gpu_locks import own_gpu
print(*[own_gpu(["first", "second"]) for _ in range(3)], flush=True)
if not sys.argv[1:]:
    subprocess.run([sys.executable, __file__, "child"], timeout=30)
    subprocess.run(["env", "-u", "DIVNORM_OWN_GPU", sys.executable, __file__, "another job"], timeout=30)
"""
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True, timeout=60)
    assert printed.splitlines() == ["0 0 0", "0 0 0", "1 1 1"]


def test_a_failed_job_asks_for_more_up_to_the_limits():
    slurm = study("paper", slurm={"max_memory_gb": 10, "max_minutes": 100}).slurm
    requests = [limits(Cost(gigabytes=4, seconds=1200), attempt, slurm) for attempt in (1, 2, 3)]
    assert [(each["mem_mb"], each["runtime"]) for each in requests] == [(4000, 30), (8000, 60), (10_000, 100)]


def test_local_jobs_are_limited_to_the_number_of_gpus(empty, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    log = empty.snakemake("table2", "--config", "device=auto", "sources={cifar100: nowhere}", fails=True).log
    assert re.search(r"Provided resources: gpu=\D*2\b", log)
    assert empty.snakemake("table2", "-n", "--config", "device=auto").text.count(" gpu=1") == 2


def test_a_users_own_limit_on_local_gpus_is_kept(empty, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    settings = "--config", "device=auto", "sources={cifar100: nowhere}"
    log = empty.snakemake("table2", "--resources", "gpu=1", *settings, fails=True).log
    assert re.search(r"Provided resources: gpu=\D*1\b", log)


@pytest.mark.parametrize("dataset", ["cifar100", "imagenet"])
def test_the_size_of_a_network_is_what_torch_counts(dataset):
    recipe = Plan(study("authors-code", seeds=1, network={"width": 0.3})).main_runs[dataset][0].recipe
    classes, size = (100, 32) if dataset == "cifar100" else (1000, 224)
    model = build_network(recipe.network, classes)
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, size, size))
    weights = sum(each.numel() for each in model.parameters() if each.dim() > 1)
    assert network_size(recipe)[:2] == (weights, counter.get_total_flops())


def test_plan_says_where_its_hours_come_from(finished):
    for path in finished.folder.glob("results/runs/*/*/*/run.json"):
        rewrite_record(path.parent, seconds=3600)
    finished.write("more.yaml", extends="tiny.yaml", seeds=4, sweep={"models": []})
    text = finished.divnorm("plan", "more.yaml").text
    assert re.search(r"cifar100: train +6 ", text) and "6.0 hours of CPU jobs, from 2 finished runs" in text
    finished.write("wide.yaml", extends="more.yaml", network={"width": 0.1}, sources={"cifar100": "gone"})
    shutil.rmtree(finished / "data")
    text = finished.divnorm("plan", "wide.yaml", fails=True).text
    assert "as timed" not in text and "gone does not exist" in text
    assert "from timed steps on" in finished.divnorm("plan", "more.yaml", "--time-steps").text
    assert "Did you mean 'laptop'" in finished.divnorm("plan", "lapto", fails=True).text


def test_one_failed_job_stops_no_other_and_status_names_the_cause(finished):
    finished.write(
        "more.yaml", extends="tiny.yaml", only_models=["Batch", "Bad"], models={"Bad": ["torch.nn:Absent"]}, seeds=1
    )
    finished.edit("more.yaml", "- Bad", "- Bad\n- Layer")
    assert (
        "Runs: 2 learned, 1 not started"
        in finished.snakemake("table2", "--cores", "1", study="more.yaml", fails=True).text
    )
    shutil.rmtree(finished / "results/tiny")
    text = finished.divnorm("status", "more.yaml").text
    assert re.search(r"cifar100/Layer-\w+/seed0 +learned +3/3 +\d+\.\d\d", text)
    assert re.search(
        r"Bad-\w+/seed0: Cannot make the normalization torch.nn:Absent.*\n  log: results/more/logs/train/", text
    )
    assert re.search(r"no study's runs.csv lists \(1\):\n  results/runs/cifar100/DivisiveBatch-", text)


def test_status_gives_the_time_left_and_names_each_damaged_file(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished.folder)
    plan = Plan(load_study(Path("config"), [Path("tiny.yaml")], {"sweep": {"models": []}}))
    done, running = (run.folder for run in plan.main_runs["cifar100"])
    (running / "started.json").write_text(Start(**dict(read_record(running))).model_dump_json())
    (running / "run.json").unlink()
    pd.read_csv(running / "history.csv")[:2].assign(seconds=[None, 5400]).to_csv(running / "history.csv", index=False)
    other = shutil.copytree("results/tiny", "results/other")

    def shown():
        show(plan, Console(width=200, soft_wrap=True))
        return capsys.readouterr().out

    with FileLock(running / ".lock"):
        text = shown()
    assert re.search(r"running +1/3 +[\d.]+ +180 min", text) and "3.0 hours of CPU jobs" in text
    for path in (done / "run.json", running / "started.json", running / "history.csv", Path(other, "runs.csv")):
        whole = path.read_bytes()
        for content in (b"", whole[:9], b"\xff\0" * 50, b"[1]", b'{"format_version": 1}', b"epoch,folder\n2\n"):
            path.write_bytes(content)
            assert str(path) in shown()
        path.write_bytes(whole)


def test_status_names_a_slow_path_of_a_runs_last_start(tmp_path, monkeypatch, capsys):
    plan = Plan(study(results_dir=str(tmp_path)))
    run = next(iter(plan.runs.values()))
    plan.training_log(run.id).parent.mkdir(parents=True)
    monkeypatch.setattr(log, "handlers", [])
    log_to(plan.training_log(run.id))
    for reason in ("on an earlier node", "no compiler"):
        log.info("%s: float32", run.label)
        log_slow_path(reason)
    log.handlers[0].close()
    show(plan, Console(width=200, soft_wrap=True))
    assert re.findall("Slow path.*", capsys.readouterr().out) == ["Slow path in 1 of the runs: no compiler"]


def test_the_graph_folds_the_seeds_and_counts_what_is_done(finished):
    dot = finished.divnorm("graph", "fig06", "tiny.yaml", "--config", "seeds=3").stdout
    boxes = dict(re.findall(r'(\d+) \[label="(.*?)"', dot))
    arrows = {(boxes[source], boxes[user]) for source, user in re.findall(r"(\d+) -> (\d+)", dot)}
    ways = [
        ["pack on cifar100: done", *(f"{rule} {model} on cifar100: 1 of 3 done" for rule in ("train", "gini"))]
        for model in ("Batch", "DivisiveBatch")
    ]
    assert arrows == {pair for way in ways for pair in pairwise([*way, "fig06: to do"])}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_the_graph_of_the_whole_paper_fits_a_screen(empty):
    dot = empty.snakemake("--dag", study=None).stdout
    layout = subprocess.check_output(["dot", "-Tplain"], input=dot, text=True)
    scale = float(layout.split()[1])  # by which it is shrunk to 16 x 9 inches
    assert scale > 0.7 and "train on cifar100: 0 of 301 done" in dot and "fig31" in dot


def test_partial_outputs_use_what_is_ready_and_train_nothing(finished):
    outcome = finished.snakemake("table2", "fig06", "--config", "seeds=3", "partial=true")
    assert outcome.jobs == {"table": 1, "figure": 1}
    assert "PARTIAL: from the 2 of 6 runs" in (finished / "results/tiny/partial/tables/table2.md").read_text()
    partial, whole = (pd.read_csv(finished / f"results/tiny/{folder}figures/fig06.csv") for folder in ("partial/", ""))
    assert partial.partial.all() and partial["mean"].equals(whole["mean"])


def test_an_incomplete_imagenet_stops_before_training(empty):
    as_folders(pictures(), empty / "some")
    settings = "datasets={imagenet: imagenet}", "sources={imagenet: some}"
    outcome = empty.snakemake("table1", "--config", *settings, fails=True)
    assert "packing.allow_incomplete" in outcome.text and outcome.jobs == {"pack": 1}
    outcome = empty.snakemake("table1", "--config", *settings, fails=True)  # although it is packed by now
    assert "packing.allow_incomplete" in outcome.text and outcome.jobs == {}


def test_every_job_declares_its_needs_and_leaves_the_rest_to_the_profile(empty):
    defaults = "--default-resources", "slurm_account=lab", "slurm_partition=short"
    text = empty.snakemake("all_figures", "-n", *defaults, "--config", "device=cuda").text
    jobs = re.findall(
        r"^rule (\w+):\n(?:    input: .*\n)?    output: (?:.*\n)*?    resources: (.*)", text, re.MULTILINE
    )
    assert {"pack", "train", "gini", "fig06", "claims", "report"} <= {rule for rule, _ in jobs}
    for rule, resources in jobs:
        asked = dict(each.split("=", 1) for each in resources.split(", "))
        assert int(asked["mem_mb"]) > 0 and int(asked["runtime"]) > 0 and int(asked["gpu"]) == (rule == "train")
        assert (asked["slurm_account"], asked["slurm_partition"]) == ("lab", "short")
