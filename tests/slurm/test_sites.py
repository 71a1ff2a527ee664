"""What a site's limits, greetings and busy controller do to a job. All share one cluster."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from project import Project
from slurm_jobs import LAB, ending, submit

from divnorm import __version__
from divnorm.errors import UserError
from divnorm.workflow import slurm, slurm_watch

pytestmark = pytest.mark.slurm


def is_refused():
    return subprocess.run(["sbatch", "--test-only", *LAB, "--wrap=true"], capture_output=True).returncode


@pytest.mark.parametrize(
    ("resources", "reason"),
    [
        ({"slurm_partition": "short"}, "Partition(Config|TimeLimit)"),
        ({"qos": "long"}, "QOSMaxWallDurationPerJobLimit"),
        ({"qos": "long", "runtime": 1, "cpus_per_task": 3}, "QOSMaxCpuPerJobLimit"),
    ],
)
def test_a_job_over_a_limit_is_cancelled_and_not_tried_again(login, resources, reason, capsys, monkeypatch):
    monkeypatch.setattr(slurm, "LASTING_SECONDS", 1)
    login("sacctmgr", "-i", "modify", "qos", "long", "set", "MaxWall=5", "MaxTRES=cpu=2", check=False)
    job = submit(**{"runtime": 60} | resources)
    assert ending(login, job) == "failed" and login.job(job)["JobState"] == "CANCELLED"
    assert re.search(f"never start.*{reason}", capsys.readouterr().err)
    with pytest.raises(UserError, match="not tried again"):
        submit()
    with slurm_watch.watching():  # a new start of Snakemake
        assert submit() != job


def test_a_limit_that_may_pass_is_said_once_and_waited_out(login, capsys, monkeypatch):
    def is_shown():
        return slurm.status(job) == "running" and slurm_watch.news() == [f"Slurm job {job} waits: {reason}."]

    reason = "QOSMaxMemoryPerUser"
    monkeypatch.setattr(slurm, "LASTING_SECONDS", 0)
    login("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxTRESPerUser=mem=50")
    try:
        login.wait_for("the limit to hold", lambda: "mem=50" in login("scontrol", "show", "assoc_mgr", "flags=qos"))
        job = submit("true")
        login.wait_for("the reason", is_shown, seconds=120)
        assert is_shown() and capsys.readouterr().err.count(reason) == 1
    finally:
        login("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxTRESPerUser=mem=-1")
    assert ending(login, job) == "success"


def test_a_job_that_a_busy_controller_accepts_too_late_is_not_submitted_twice(login, monkeypatch, capsys):
    def signal_controller(name):
        login("sh", "-c", f"kill -{name} $(cat controller.pid)")

    def wake_controller(_):
        signal_controller("CONT")
        login.wait_for("it to accept the job", lambda: len(login.jobs()) > before, seconds=120)

    before = len(login.jobs())
    Path("bin/sbatch").write_text(Path("bin/sbatch").read_text().replace("slurm.conf", "hasty.conf"))
    monkeypatch.setattr(slurm, "time", type("Clock", (), {"sleep": wake_controller}))
    signal_controller("STOP")
    try:
        job = submit()
    finally:
        signal_controller("CONT")
    assert [each["JobId"] for each in login.jobs()[before:]] == [job] == slurm_watch.watched_jobs()
    assert "Socket timed out" in capsys.readouterr().err and Path("calls").read_text().count("sbatch") == 1


def test_squeue_is_asked_once_a_poll_and_a_users_own_hold_is_respected(login):
    jobs = [slurm.submit("true", [*LAB, "--hold"]) for _ in range(4)]
    assert {slurm.status(job) for _ in range(3) for job in jobs} == {"running"}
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
    first = slurm.submit("true", [*LAB, "--hold"])
    login("sacctmgr", "-i", "modify", *where.split(), "set", f"{limit}=1")
    try:
        login.wait_for("the limit to hold", is_refused, seconds=120)
        with monkeypatch.context() as patch:
            # While it waits, the first job ends.
            patch.setattr(slurm, "time", type("Clock", (), {"sleep": lambda _: login("scancel", first)}))
            assert slurm.submit("true", [*LAB, "--hold"]) != first and refusal in capsys.readouterr().err
    finally:
        login("sacctmgr", "-i", "modify", *where.split(), "set", f"{limit}=-1")


def test_an_error_of_squeue_that_lasts_stops_the_workflow_and_leaves_the_jobs(login, monkeypatch):
    monkeypatch.setattr(slurm_watch, "PATIENCE_SECONDS", 0)
    with pytest.raises(UserError, match=r"squeue keeps failing.*unrecognized option"), slurm_watch.watching():
        job = slurm.submit("sleep 600", LAB)
        Path("bin/squeue").write_text(Path("bin/squeue").read_text().replace('"$@"', "--absent"))
        ending(login, job)
    assert login.job(job)["JobState"] in ("PENDING", "RUNNING")


def test_only_the_same_job_is_adopted_and_only_while_it_is_in_the_queue(login):
    job = submit(clusters="test")
    assert job.endswith(";test") and submit(clusters="test") == job
    assert submit(output="b") != job
    login("scancel", job.partition(";")[0])
    assert ending(login, job) == "failed" and submit(clusters="test") != job


def test_kernels_are_cached_on_the_node_for_one_job(login, monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    job = slurm.submit('mkdir -v "$NUMBA_CACHE_DIR" "$TRITON_CACHE_DIR"', LAB)
    assert ending(login, job) == "success"
    caches = [Path(path) for path in re.findall(r"directory .(/.*).", slurm.log_of(job).read_text())]
    assert [cache.parents[1] for cache in caches] == [login.state / "n1/disk"] * 2 and not caches[0].parent.exists()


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
        command = "--profile", "slurm", "--seconds-between-status-checks", "1", "--printshellcmds"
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
        "Ctrl-C to work", lambda: {cluster.job(job)["JobState"] for job in submitted()} == {"CANCELLED"}, seconds=120
    )
