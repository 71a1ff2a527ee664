"""What our Slurm commands decide, where the test's own Slurm cannot be made to say it, or would take minutes."""

import json
import os
import shlex
import threading
import time
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import study
from rich.console import Console
from slurm_jobs import submit

from divnorm.cli.status import show
from divnorm.errors import UserError
from divnorm.locks import locked
from divnorm.results.plan import Plan
from divnorm.workflow import slurm, slurm_watch
from divnorm.workflow.costs import Cost
from divnorm.workflow.logs import log, log_to
from divnorm.workflow.resources import resources, site_resources
from divnorm.workflow.slurm_options import as_resources, sbatch_options
from divnorm.workflow.slurm_watch import Failure, Watch, news


class Site:
    """Slurm's commands as scripts that print what the test says, and a clock that the test moves."""

    def __init__(self):
        self.now = time.time()
        Path("bin").mkdir()
        self.command("sbatch", "grep -c sbatch calls")
        self.command("scancel", "")
        self.lists()

    def command(self, name, script):
        Path("bin", name).write_text(f'#!/bin/sh\necho {name} "$@" >>calls\n{script}\n')
        Path("bin", name).chmod(0o755)

    def lists(self, *rows):
        self.command("squeue", shlex.join(["printf", "job|%s\\n", *rows]))

    def calls(self, name):
        return [line for line in Path("calls").read_text().splitlines() if line.startswith(name)]

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def polls(self, job, reason, seconds, partitions="gpus"):
        self.lists(f"{job}|PENDING|{reason}|{partitions}||work|")
        first = slurm.status(job)
        self.sleep(seconds)
        return first, slurm.status(job)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("DIVNORM_WATCHED_JOBS", raising=False)
    site = Site()
    for module in (slurm, slurm_watch):
        monkeypatch.setattr(module, "time", site)
    return site


@pytest.mark.parametrize(
    "reason",
    [
        "PartitionTimeLimit",
        "Job's account not known, so it can't use this partition (gpus allows lab)",
        "Job's QOS not permitted to use this partition (gpus allows long not normal)",
        "launch failure limit exceeded requeued held",
        "user env retrieval failed requeued held",
    ],
)
def test_a_job_is_cancelled_only_for_a_reason_that_has_lasted(site, reason):
    job = submit()
    for passing in (reason, "Priority", reason, "Priority"):
        assert site.polls(job, passing, 90) == ("running", "running") and not site.calls("scancel")
    assert site.polls(job, reason, 130) == ("running", "failed") and site.calls("scancel") == [f"scancel {job}"]


@pytest.mark.parametrize(
    ("reason", "partitions"),
    [
        ("InvalidAccount", "gpus"),
        ("PartitionNodeLimit", "gpus"),
        ("AssocGrpBillingMinutes", "gpus"),
        ("A reason of a later Slurm", "gpus"),
        ("PartitionTimeLimit", "short,long"),
    ],
)
def test_any_other_unusual_reason_is_said_once_and_waited_out(site, reason, partitions, capsys):
    jobs = [submit(output=name) for name in "ab"]
    site.lists(*(f"{job}|PENDING|{reason}|{partitions}||work|" for job in jobs))
    for seconds in (86_400, 0):
        assert [slurm.status(job) for job in jobs] == ["running"] * 2
        site.sleep(seconds)
    assert capsys.readouterr().err.count(reason) == 1 and not site.calls("scancel")


def test_status_shows_what_jobs_wait_for_until_they_start_or_the_workflow_is_gone(site, capsys):
    def shown():
        show(Plan(study(seeds=1)), Console(width=200))
        return capsys.readouterr().out

    job = submit()
    site.polls(job, "Priority", 0)
    assert not capsys.readouterr().err and f"Slurm job {job} waits: Priority" in shown()
    site.lists(f"{job}|RUNNING|None|gpus|n1|work|")
    assert slurm.status(job) == "running" and "Slurm" not in shown()
    site.polls(job, "JobHeldUser", 0)
    assert "JobHeldUser" in shown()
    site.sleep(3600)
    assert not news()


@pytest.mark.parametrize(
    "refusal", ["Resource temporarily unavailable", "Unable to create job record", "Unexpected message received"]
)
def test_a_full_queue_is_said_once_and_uses_no_retry(site, refusal, capsys, monkeypatch):
    site.command("sbatch", f"test $(grep -c sbatch calls) = 9 && echo 77 || {{ echo {refusal} >&2; exit 1; }}")
    shown = []
    monkeypatch.setattr(site, "sleep", lambda _: shown.extend(news()))
    assert submit() == "77" and capsys.readouterr().err.count(refusal) == 1
    assert len(shown) == 8 and refusal in shown[0] and not news()


def test_a_copy_that_the_controller_accepts_after_we_looked_for_it_is_cancelled(site):
    """The last word of each call of sbatch is the job's script."""
    site.command("sbatch", "test $(grep -c sbatch calls) = 2 && echo 2 || { echo Socket timed out >&2; exit 1; }")
    copies = """awk '/^sbatch/ {print "job|" ++n "|PENDING|None|cpus||work|" $NF}' calls"""
    site.command("squeue", f"test $(grep -c sbatch calls) = 1 || {copies}; echo 'job|3|PENDING|None|cpus||work|x.sh'")
    assert submit() == "2" and site.calls("scancel") == ["scancel 1"]


def test_the_node_of_a_job_that_slurm_has_forgotten_is_read_from_its_log(site):
    job = submit()
    slurm.log_of(job).write_text("This job starts on the node gpu-07.a.\n")
    assert slurm.status(job) == "failed" and submit() != job and "--exclude=gpu-07.a " in site.calls("sbatch")[1]


def test_what_an_earlier_job_with_the_same_id_left_does_not_count(site):
    slurm_watch.LOGS.mkdir(parents=True)
    (done := slurm.log_of("1").with_suffix(".done")).touch()
    os.utime(done, (0, 0))
    assert submit() == "1" and slurm.status("1") == "failed"


def test_two_nodes_with_different_faults_do_not_make_an_error_final(site):
    for node, error in (("n1", "torch finds no GPU"), ("n2", "the disk is full")):
        job = submit()
        slurm.log_of(job).with_suffix(".final").write_text(error)
        site.lists(f"{job}|FAILED|None|cpus|{node}|work|")
        assert slurm.status(job) == "failed"
    assert submit() and "--exclude=n1,n2 " in site.calls("sbatch")[-1]


def test_later_jobs_avoid_at_most_half_of_the_nodes_and_only_for_a_while(site):
    nodes = [f"n{number}" for number in range(6)]
    watch = Watch(nodes=nodes, failures=[Failure(f"work on {node}", site.now, node) for node in nodes[:5]])
    assert watch.avoided_nodes() == ["n4", "n3", "n2"]
    site.sleep(3601)
    assert watch.avoided_nodes() == []


@pytest.mark.parametrize(
    ("options", "has_gpu"),
    [
        ("--gres=shard:1", True),
        ("--gres=tmp:0,gpu:a100:1", True),
        ("--gres gpu:1", True),
        ("--gpus-per-node=1", True),
        ("--gres=gpumem:20g", False),
        ("--gres=tmp:10 --constraint=gpu", False),
    ],
)
def test_a_gpu_is_asked_for_once(options, has_gpu):
    asked = site_resources(study(slurm={"gpu_options": options}).slurm, gpu=True)
    assert ("--gpus=1" in sbatch_options(1, asked)) != has_gpu


@pytest.mark.parametrize(("omitted", "kept"), [("mem", "gpus"), ("gpus", "mem")])
def test_a_site_can_omit_an_option(site, omitted, kept, monkeypatch):
    monkeypatch.setenv(slurm.SETTINGS, json.dumps({"omit": [omitted]}))
    submit(gpu=1)
    assert f" --{omitted}=" not in site.calls("sbatch")[0] and f" --{kept}=" in site.calls("sbatch")[0]


@pytest.mark.parametrize(("gres", "model"), [("gpu:a100:1", "a100"), ("gpu:2080ti", "2080ti"), ("gpu:1", "")])
def test_snakemakes_own_plugin_gets_as_resources_the_options_that_it_refuses(gres, model, monkeypatch):
    """Slurm refuses --gres with --gpus if only one of them has a type."""
    monkeypatch.delenv("DIVNORM_ON_CLUSTER", raising=False)
    options = f"--qos=long -C 'a100|h100' --gres={gres} --nice=5"
    plan = Plan(study(device="cuda", slurm={"gpu_options": options, "gpu_type": "h100", "omit": ["mem"]}))
    asked = resources(plan, lambda *_: Cost(1, 60), gpu=True, warning=True)
    assert [asked[name] for name in ("qos", "constraint", "gres", "gpu_model")] == ["long", "a100|h100", gres, model]
    assert (asked["mem_mb"], asked["slurm_extra"]) == (0, "--nice=5 --signal=TERM@120")
    with pytest.raises(UserError, match="--qos"):
        as_resources(["--qos"])


def test_outside_slurm_a_job_waits_for_its_runs_lock_and_says_so(tmp_path, monkeypatch, capsys):
    plan = Plan(study(results_dir=str(tmp_path)))
    run = next(iter(plan.runs.values()))
    for folder in (run.folder, plan.training_log(run.id).parent):
        folder.mkdir(parents=True)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setattr("divnorm.locks.PATIENCE_SECONDS", 0)
    monkeypatch.setattr(log, "handlers", [])
    log_to(plan.training_log(run.id))
    has_begun = threading.Event()

    def train():
        with locked(run.folder / ".lock", "training this run"):
            has_begun.set()

    with FileLock(run.folder / ".lock"):
        (job := threading.Thread(target=train)).start()
        while job.is_alive() and not plan.training_log(run.id).read_text():
            time.sleep(0.01)
        show(plan, Console(width=200))
        assert not has_begun.is_set()
    job.join()
    log.handlers[0].close()
    said = "Waiting for another process, which is training this run."
    printed = capsys.readouterr()
    assert has_begun.is_set() and f"{run.id}: {said}" in printed.out
