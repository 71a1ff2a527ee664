"""What a site's limits, greetings and broken nodes do to a job. All share one cluster."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from project import Project

from divnorm import __version__
from divnorm.errors import UserError
from divnorm.workflow import slurm

pytestmark = pytest.mark.slurm
LAB = "--account=lab", "--partition=cpus", "--mem=100"


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster("scancel", "--user=root")
    shared_cluster.wait_for("an empty queue", lambda: not shared_cluster("squeue", "--all", "--noheader"))


@pytest.fixture
def login(cluster, tmp_path, monkeypatch):
    """Gives this process Slurm's commands, which greet the user and note each call."""
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "squeue", "scancel"):
        real = shlex.join([*map(str, cluster.within(tmp_path)), name])
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho Welcome!\necho {name} >>calls\nexec {real} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("DIVNORM_WATCHED_JOBS", str(tmp_path / "watched"))
    return cluster


def ending(cluster, job):
    return cluster.wait_for("it to end", lambda: {slurm.status(job)} - {"running"}, seconds=40).pop()


def jobscript(attempt=1, commands="sleep 600", output="a", **resources):
    """As Snakemake writes it."""
    asked = {"slurm_account": "lab", "slurm_partition": "cpus", "mem_mb": 100} | resources
    job = {"type": "single", "rule": "work", "output": [output], "threads": 1, "resources": asked}
    Path("job.sh").write_text(f"#!/bin/sh\n# properties = {json.dumps(job)}\n{commands} # --attempt {attempt}\n")
    return "job.sh"


@pytest.mark.parametrize(
    ("resources", "reason"),
    [
        ({"slurm_partition": "short"}, "Partition(Config|TimeLimit)"),
        ({"qos": "long"}, "QOSMaxWallDurationPerJobLimit"),
        ({"qos": "long", "runtime": 1, "cpus_per_task": 3}, "QOSMaxCpuPerJobLimit"),
    ],
)
def test_a_job_over_a_limit_is_cancelled_and_not_tried_again(login, resources, reason, capsys):
    login("sacctmgr", "-i", "modify", "qos", "long", "set", "MaxWall=5", "MaxTRES=cpu=2", check=False)
    job = slurm.submit_or_adopt(jobscript(**{"runtime": 60} | resources))
    assert ending(login, job) == "failed" and login.job(job)["JobState"] == "CANCELLED"
    assert re.search(f"never start.*{reason}", capsys.readouterr().err)
    with pytest.raises(UserError, match="not tried again"):
        slurm.submit_or_adopt(jobscript(attempt=2))
    assert slurm.submit_or_adopt(jobscript()) != job  # by a new start of Snakemake


def test_a_job_that_slurm_holds_after_a_failed_prolog_is_tried_again(login, capsys):
    (login.state / "broken").touch()
    job = slurm.submit_or_adopt(jobscript())
    try:
        assert ending(login, job) == "failed" and "Slurm held it" in capsys.readouterr().err
    finally:
        (login.state / "broken").unlink()
        login("scontrol", "update", "NodeName=localhost", "State=RESUME")
    assert login.job(job)["JobState"] == "CANCELLED"
    assert ending(login, slurm.submit_or_adopt(jobscript(attempt=2, commands="true"))) == "success"


def test_squeue_is_asked_once_a_poll_and_a_users_own_hold_is_respected(login):
    jobs = [slurm.submit("true", [*LAB, "--hold"]) for _ in range(4)]
    assert {slurm.status(job) for _ in range(1 + 3) for job in jobs} == {"running"}  # none for jobs just submitted
    assert Path("calls").read_text().split().count("squeue") == 3


@pytest.mark.parametrize(
    ("where", "limit", "refusal"),
    [
        ("qos normal", "MaxSubmitJobsPerUser", "QOSMaxSubmitJobPerUserLimit"),
        ("qos normal", "MaxSubmitJobsPerAccount", "MaxSubmitJobsPerAccount"),
        ("qos normal", "GrpSubmitJobs", "QOSGrpSubmitJobsLimit"),
        ("account lab", "MaxSubmitJobs", "AssocMaxSubmitJobLimit"),
        ("account lab", "GrpSubmitJobs", "AssocGrpSubmitJobsLimit"),
    ],
)
def test_a_limit_on_submitted_jobs_is_waited_out(login, where, limit, refusal, monkeypatch, capsys):
    def is_refused():
        return subprocess.run(["sbatch", "--test-only", *LAB, "--wrap=true"], capture_output=True).returncode

    first = slurm.submit("true", [*LAB, "--hold"])
    login("sacctmgr", "-i", "modify", *where.split(), "set", f"{limit}=1")
    try:
        login.wait_for("the limit to hold", is_refused, seconds=20)
        with monkeypatch.context() as patch:
            # While it waits, the first job ends.
            patch.setattr(slurm, "time", type("Clock", (), {"sleep": lambda _: login("scancel", first)}))
            assert slurm.submit("true", [*LAB, "--hold"]) != first and refusal in capsys.readouterr().err
    finally:
        login("sacctmgr", "-i", "modify", *where.split(), "set", f"{limit}=-1")


def test_an_error_of_squeue_that_lasts_stops_the_workflow_and_leaves_the_jobs(login, monkeypatch):
    monkeypatch.setattr(slurm, "PATIENCE_SECONDS", 0)
    with pytest.raises(UserError, match=r"squeue keeps failing.*unrecognized option"), slurm.watching():
        job = slurm.submit("sleep 600", LAB)
        Path("bin/squeue").write_text(Path("bin/squeue").read_text().replace('"$@"', "--absent"))
        ending(login, job)
    assert login.job(job)["JobState"] in ("PENDING", "RUNNING")


def test_only_the_same_job_is_adopted_and_only_while_it_is_in_the_queue(login):
    job = slurm.submit_or_adopt(jobscript(clusters="test"))
    assert job.endswith(";test") and slurm.submit_or_adopt(jobscript(clusters="test")) == job
    assert slurm.submit_or_adopt(jobscript(output="b")) != job
    login("scancel", job.partition(";")[0])
    assert ending(login, job) == "failed" and slurm.submit_or_adopt(jobscript(clusters="test")) != job


def test_kernels_are_cached_on_the_node_for_one_job(login, monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    job = slurm.submit('mkdir -v "$NUMBA_CACHE_DIR" "$TRITON_CACHE_DIR"', LAB)
    assert ending(login, job) == "success"
    caches = [Path(path) for path in re.findall(r"directory .(/.*).", slurm.log_of(job).read_text())]
    assert [cache.parents[1] for cache in caches] == [login.state / "node"] * 2 and not caches[0].parent.exists()


SNAKEFILE = f"""
from divnorm.workflow.study_files import StudyFiles

study = StudyFiles(workflow, config, release="{__version__}")

rule all:
    input: expand("{{number}}.txt", number=range(6))

rule work:
    output: "{{number}}.txt"
    priority: lambda wildcards: 10 - int(wildcards.number)
    resources: clusters="test", slurm_account="lab", slurm_partition="gpus", slurm_extra="--hold"
    shell: "touch {{output}}"

onstart:
    study._workflow.submit_in_order_of_priority()
"""


def test_jobs_are_submitted_in_order_and_ctrl_c_cancels_them_even_during_a_poll(cluster, tmp_path):
    project = Project.fresh(tmp_path)
    project.prefix = cluster.within(project.folder)
    (project / "Snakefile").write_text(SNAKEFILE)
    project.write("tiny.yaml", extends="demo")
    log = project / "snakemake.log"
    with log.open("w") as file:
        command = "--profile", "slurm", "--seconds-between-status-checks", "1"
        snakemake = project.start(*command, start_new_session=True, stdout=file, stderr=subprocess.STDOUT)

    def submitted():
        return re.findall(r"external jobid '(\d+);test'", log.read_text())

    def is_asking():
        return subprocess.run(["pgrep", "-f", f"{cluster.state}/bin/squeue"], capture_output=True).stdout

    cluster.wait_for("six jobs", lambda: len(submitted()) == 6 or snakemake.poll())
    assert re.findall(r"wildcards: number=(\d)", log.read_text()) == list("012345"), log.read_text()
    (cluster.state / "pause").touch()
    try:
        cluster.wait_for("a poll", is_asking)
        os.killpg(snakemake.pid, signal.SIGINT)
    finally:
        (cluster.state / "pause").unlink()
    cluster.wait_for(
        "Ctrl-C to work", lambda: {cluster.job(job)["JobState"] for job in submitted()} == {"CANCELLED"}, seconds=40
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_node_without_a_working_gpu_costs_one_short_job(cluster, tmp_path):
    project = Project.fresh(tmp_path)
    project.prefix = cluster.within(project.folder)
    project.write("tiny.yaml", extends="demo", device="cuda", datasets={"imagenet": None})
    project.write("config/local.yaml", slurm={"account": "lab", "gpu_partition": "gpus", "cpu_partition": "cpus"})
    before = len(cluster.jobs())
    command = "train_all", "--profile", "slurm", "--seconds-between-status-checks", "1"
    text = project.snakemake(*command, fails=True).text
    jobs = sorted((job["JobName"], job["JobState"]) for job in cluster.jobs()[before:])
    assert jobs == [("check_node", "FAILED"), ("pack", "COMPLETED")]
    assert re.search(r"Slurm job \d+: FAILED.*install a torch build that suits the driver", text)
