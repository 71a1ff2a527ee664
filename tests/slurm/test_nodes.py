"""One node of three is at fault, or the job is. Slurm gives a job the first idle node, n1, unless it is excluded."""

import shlex
import sys

import pytest
import torch
from filelock import FileLock
from project import Project
from slurm_jobs import ending, submit

from divnorm.errors import UserError
from divnorm.workflow import slurm
from divnorm.workflow.slurm_watch import news

pytestmark = pytest.mark.slurm


def as_job(statement):
    code = f"""import os, pathlib
from divnorm import locks
from divnorm.errors import UserError
from divnorm.workflow.logs import as_job
locks.PATIENCE_SECONDS, node = 0, os.environ["SLURMD_NODENAME"]
with as_job():
    {statement}"""
    return shlex.join([sys.executable, "-c", code])


def outcome(cluster, *arguments, **options):
    cluster.wait_for("idle nodes", cluster.is_idle)
    job = submit(*arguments, **options)
    return ending(cluster, job), cluster.job(job)["NodeList"]


def test_a_node_with_a_full_disk_is_named_and_gets_neither_the_retry_nor_the_next_job(login, capsys):
    login("mount", "-t", "tmpfs", "-o", "nr_inodes=1", "none", "n1/disk")
    try:
        assert outcome(login, "true") == ("failed", "n1") and "FAILED on the node n1" in capsys.readouterr().err
        assert outcome(login, "true") == ("success", "n2")
        assert outcome(login, "true", output="b", slurm_extra="-x n2") == ("success", "n3")
        assert news() == ["New jobs avoid the node n1, since a job failed there."]
    finally:
        login("umount", "n1/disk")


def test_an_error_of_one_node_is_not_final(login):
    dead_gpu = as_job("if node == 'n1': raise UserError('torch finds no GPU')")
    assert [outcome(login, dead_gpu) for _ in range(2)] == [("failed", "n1"), ("success", "n2")]


def test_an_error_is_final_on_a_second_node_and_then_neither_node_is_avoided(login):
    mistake = as_job("raise TypeError(f'in a layer on {node}')")
    assert [outcome(login, mistake) for _ in range(2)] == [("failed", "n1"), ("failed", "n2")]
    with pytest.raises(UserError, match="not tried again"):
        submit(mistake)
    assert outcome(login, "true", output="b") == ("success", "n1")


def test_without_another_node_an_error_is_final_and_a_crash_is_not(login):
    mistake = as_job("raise UserError('bad settings')")
    assert outcome(login, mistake, slurm_partition="single") == ("failed", "n1")
    with pytest.raises(UserError, match=r"failed on n1.*no other node.*bad settings"):
        submit(mistake, slurm_partition="single")
    assert outcome(login, "false", output="b", slurm_partition="single") == ("failed", "n1")
    assert outcome(login, "true", output="b", slurm_partition="single") == ("success", "n1")


def test_a_job_that_slurm_holds_after_a_failed_prolog_is_tried_again(login, capsys, monkeypatch):
    monkeypatch.setattr(slurm, "LASTING_SECONDS", 1)
    (login.state / "n1/broken").touch()
    job = submit()
    try:
        assert ending(login, job) == "failed" and "Slurm held it" in capsys.readouterr().err
        assert login.job(job)["JobState"] == "CANCELLED" and ending(login, submit("true")) == "success"
    finally:
        (login.state / "n1/broken").unlink()
        login("scontrol", "update", "NodeName=n1", "State=RESUME")


def test_a_job_gives_up_its_node_while_another_process_has_its_lock(login, tmp_path, capsys):
    training = as_job("with locks.locked(pathlib.Path('run.lock'), 'training this run'): pass")
    with FileLock(tmp_path / "run.lock"):
        job = submit(training)
        login.wait_for("it to give up", lambda: login.job(job)["JobState"] == "FAILED")
        assert [slurm.status(job) for _ in range(3)] == ["running"] * 3
        assert capsys.readouterr().err.count(f"waits: another process holds {tmp_path}/run.lock") == 1
        assert news() == [f"Slurm job {job} waits: another process holds {tmp_path}/run.lock."]
    assert slurm.status(job) == "failed" and outcome(login, training) == ("success", "n1")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_site_without_a_working_gpu_costs_two_short_jobs(cluster, tmp_path):
    project = Project.fresh(tmp_path)
    project.prefix = cluster.within(project.folder)
    project.write("tiny.yaml", extends="demo", device="cuda", datasets={"imagenet": None})
    site = {"account": "lab", "gpu_partition": "gpus", "cpu_partition": "cpus", "omit": ["mem", "gpus"]}
    project.write("config/local.yaml", slurm=site)
    before = len(cluster.jobs())
    command = "train_all", "--profile", "slurm", "--seconds-between-status-checks", "1"
    text = project.snakemake(*command, fails=True).text
    jobs = cluster.jobs()[before:]
    endings = sorted((job["JobName"], job["JobState"]) for job in jobs)
    assert endings == [("check_node", "FAILED"), ("check_node", "FAILED"), ("pack", "COMPLETED")]
    nodes = {job["NodeList"] for job in jobs if job["JobState"] == "FAILED"}
    assert len(nodes) == 2 and all(f"FAILED on the node {node}" in text for node in nodes)
    assert "install a torch build that suits the driver" in text
    assert all("TresPerJob" not in job and job["MinMemoryNode"] == "0" for job in jobs)
