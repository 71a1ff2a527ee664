"""The main command on a real Slurm, with everything going wrong that usually does."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter

import pandas as pd
import pytest
from project import Project

STUDY = {
    "extends": "demo",
    "only_models": ["Divisive", "DivisiveBatch"],
    "seeds": 1,
    "network": {"width": 0.0625},
    "packing": {"generated_per_class": 32},
    "training": {"epochs": 4, "batch_size": 8, "learning_rate": {"cifar100": 0.01}, "precision": "float32"},
    "sweep": {"models": ["DivisiveBatch"], "lam": 10, "k": 10},
    "analyses": {"attacks": {"images": 4, "points": 2, "steps": 1}, "manifolds": {"images": 3, "samples": 1}},
}
COMMAND = (
    *("all_figures", "--profile", "slurm", "--seconds-between-status-checks", "2"),
    *("--set-resources", "train:slurm_extra='--comment=mine'"),
    "--printshellcmds",  # for Snakemake's own output
)
# Put into the copy's training loop: it notes each step, and crawls for as long as the file `hold` exists.
STEP = "position.step += 1"
WATCH = f"""{STEP}
        if self.label != "a trial":
            with Path("steps").open("a") as steps:
                os = __import__("os")
                print(self.folder, position.epoch, position.step, os.getenv("SLURM_JOB_ID"), os.getpid(), file=steps)
            time.sleep(3 * Path("hold").exists() / (1 if self.is_alone else 3))"""


def weights(project):
    return {
        path.relative_to(project.folder): path.read_bytes()
        for path in project.folder.glob("results/**/model.safetensors")
    }


@pytest.mark.slurm
def test_the_study_survives_a_cluster(start_cluster, old_bash, tmp_path, tmp_path_factory, request):
    cluster = start_cluster()
    job, wait_for = cluster.job, cluster.wait_for
    (cluster.state / "bin/bash").symlink_to(old_bash)
    project = Project.fresh(tmp_path)
    project.write("tiny.yaml", **STUDY)
    site = {"gpu_partition": "gpus", "cpu_partition": "cpus", "gpu_type": "toy-80gb", "max_minutes": 11}
    project.write("config/local.yaml", slurm=site, runs_per_job=1)
    undisturbed = Project(shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "project"))
    training = undisturbed.start("train_all")
    request.addfinalizer(training.terminate)

    # Compiling the kernels anew for each job would double this test's time.
    project.prefix = [*cluster.within(project.folder), f"NUMBA_CACHE_DIR={tmp_path}/numba"]
    project.edit("src/divnorm/train/member.py", STEP, WATCH)
    (project / "hold").touch()
    (project / "steps").touch()

    def named(start):
        return [each for each in cluster.jobs() if each["JobName"].startswith(start)]

    def steps():
        return [line.split() for line in (project / "steps").read_text().splitlines()]

    with (project / "first.log").open("w") as log:
        first = project.start(*COMMAND, start_new_session=True, stdout=log, stderr=subprocess.STDOUT)
    wait_for("three training jobs", lambda: len({step[3] for step in steps()}) >= 3 or first.poll())
    assert first.poll() is None, (project / "first.log").read_text()
    cancelled, requeued, warned = sorted({step[3] for step in steps()})[:3]
    assert (job(warned)["Partition"], job(warned)["TresPerJob"].split(":")[-2:]) == ("gpus", ["toy-80gb", "1"])
    assert job(warned)["Comment"] == "mine"
    (check,) = named("check_node")
    assert check["Partition"] == "gpus" and all(check["EndTime"] <= each["SubmitTime"] for each in named("train"))
    assert "3 running" in project.divnorm("status", "tiny.yaml").text
    project.snakemake("fig01", "--config", "partial=true")
    assert pd.read_csv(project / "results/tiny/partial/figures/fig01.csv").partial.all()

    cluster("scancel", cancelled)
    cluster("scontrol", "requeue", requeued)
    # The warning comes two minutes before the limit, so Slurm sends it at its next look at the clock.
    minutes_used = int(job(warned)["RunTime"].split(":")[1])
    cluster("scontrol", "update", f"JobId={warned}", f"TimeLimit={minutes_used + 2}")
    wait_for("the warned job to requeue itself", lambda: job(warned)["Restarts"] == "1")
    cluster("scontrol", "update", f"JobId={warned}", "TimeLimit=60")
    wait_for("the cancelled job's successor", lambda: len(named("train")) == 5)
    assert (job(cancelled)["JobState"], job(requeued)["Restarts"]) == ("CANCELLED", "1")

    assert "PENDING" in {each["JobState"] for each in cluster.jobs()}
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    # What is queued must run with the settings it was submitted with.
    project.write("tiny.yaml", **STUDY | {"training": {"epochs": "not a number"}})
    project.write("same.yaml", **STUDY, name="tiny")
    project.snakemake("--unlock", study="same.yaml")
    with (project / "second.log").open("w") as log:
        second = project.start(*COMMAND, study="same.yaml", stdout=log, stderr=subprocess.STDOUT)
    wait_for("it to adopt", lambda: (project / "second.log").read_text().count("earlier start") >= 4 or second.poll())
    (project / "hold").unlink()
    wait_for("a run's short measurements", lambda: named("short-") or second.poll())
    assert second.poll() is None, (project / "second.log").read_text()
    short = named("short-")[0]
    cluster("scancel", short["JobId"])
    assert second.wait(timeout=1500) == 0, (project / "second.log").read_text()
    assert (len(named("train")), len(named("check_node"))) == (5, 1)

    on_login_node, most = set(), 0
    events = r"^localrule \w+:\n(?:    .*\n)*?    jobid: (\d+)|^Finished jobid: (\d+)"
    for started, finished in re.findall(events, (project / "second.log").read_text(), re.MULTILINE):
        on_login_node = on_login_node | {started} if started else on_login_node - {finished}
        most = max(most, len(on_login_node))
    assert most == 2

    # One job a run, with what one measurement needs, and twice as much for the one that was cancelled.
    groups = sorted((each["JobState"], each["MinMemoryNode"], each["CPUs/Task"]) for each in named("short-"))
    assert groups == [("CANCELLED", "4000M", "1"), *[("COMPLETED", "4000M", "1")] * 3, ("COMPLETED", "8000M", "1")]
    for each in named("short-"):
        if each["JobState"] == "COMPLETED":  # its measurements took turns
            log = (project / f".snakemake/slurm_logs/{each['JobId']}.log").read_text()
            events = re.findall(r"^(localrule|Finished)", log, re.MULTILINE)
            assert events and events == ["localrule", "Finished"] * (len(events) // 2), log
    (again,) = (each for each in named(short["JobName"]) if each["MinMemoryNode"] == "8000M")
    assert again["TimeLimit"] > short["TimeLimit"] or again["TimeLimit"] == "00:11:00"
    assert all("00:03:00" <= each["TimeLimit"] <= "00:11:00" for each in named("short-"))

    assert training.wait() == 0 and len(weights(project)) == 4
    assert weights(project) == weights(undisturbed)
    times_taken = Counter(tuple(step[:3]) for step in steps())
    assert (len(times_taken), set(times_taken.values())) == (4 * 4 * 32, {1})
    assert job(warned)["JobState"] == job(requeued)["JobState"] == "COMPLETED"
    figures = [pd.read_csv(project / f"results/tiny/figures/fig{number:02d}.csv") for number in range(1, 32)]
    not_drawn = [number for number, numbers in enumerate(figures, 1) if "not_drawn" in numbers]
    left_out = [4, 8, 9, 11, 12, 21, 23]  # they show only models that this study leaves out
    (record,) = undisturbed.folder.glob("results/runs/shapes32/Divisive-*/seed0/run.json")
    of_divisive_alone = [] if json.loads(record.read_text())["status"] == "learned" else [18, 19]
    assert not_drawn == sorted(left_out + of_divisive_alone)
    assert len(list(project.folder.glob("results/tiny/figures/fig*.png"))) == 31
    assert "snakemake fig06 --configfile same.yaml" in (project / "results/tiny/report.html").read_text()


@pytest.mark.slurm
def test_a_group_of_runs_survives_a_kill_a_time_limit_and_a_requeue(start_cluster, tmp_path, tmp_path_factory, request):
    cluster, project = start_cluster(), Project.fresh(tmp_path)
    settings = STUDY | {"datasets": {"imagenet": None}, "only_models": ["NoNorm", "Batch", "Group"]}
    project.write("tiny.yaml", **settings | {"training": STUDY["training"] | {"epochs": 2}}, save_every_seconds=0)
    undisturbed = Project(shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "project"))
    alone = undisturbed.start("train_all")
    request.addfinalizer(alone.terminate)

    project.write("config/local.yaml", runs_per_job=9, slurm={"cpu_partition": "cpus"})
    project.prefix = [*cluster.within(project.folder), f"NUMBA_CACHE_DIR={tmp_path}/numba"]
    project.edit("src/divnorm/train/member.py", STEP, WATCH)
    (project / "hold").touch()
    (project / "steps").touch()
    with (project / "log").open("w") as log:
        snakemake = project.start("train_all", *COMMAND[1:5], stdout=log, stderr=subprocess.STDOUT)
    request.addfinalizer(snakemake.terminate)

    def steps():
        return [line.split() for line in (project / "steps").read_text().splitlines()]

    def job_that_goes_on():
        """After two more steps of each run."""
        before = len(steps())
        cluster.wait_for("more steps", lambda: len(steps()) > before + 6 or snakemake.poll() is not None)
        assert snakemake.poll() is None, (project / "log").read_text()
        return steps()[-1][3]

    killed = job_that_goes_on()
    assert "3 running" in project.divnorm("status", "tiny.yaml").text and cluster.job(killed)["CPUs/Task"] == "1"
    cluster("kill", "-KILL", steps()[-1][4])
    cluster.wait_for("a retry", lambda: steps()[-1][3] != killed or snakemake.poll() is not None)

    retry = job_that_goes_on()
    cluster("scontrol", "update", f"JobId={retry}", f"TimeLimit={int(cluster.job(retry)['RunTime'][3:5]) + 2}")
    cluster.wait_for("the warned job to requeue itself", lambda: cluster.job(retry)["Restarts"] == "1")
    cluster("scontrol", "update", f"JobId={retry}", "TimeLimit=60", "StartTime=now")
    assert job_that_goes_on() == retry
    cluster("scontrol", "requeue", retry)
    cluster.wait_for("the requeued job to end", lambda: cluster.job(retry)["JobState"] == "PENDING")
    (project / "hold").unlink()
    cluster("scontrol", "update", f"JobId={retry}", "StartTime=now")

    assert snakemake.wait(timeout=600) == alone.wait() == 0, (project / "log").read_text()
    assert len(weights(project)) == 3 and weights(project) == weights(undisturbed)
    assert {step[3] for step in steps()} == {killed, retry}  # one submission for all three, and one retry
    times_taken = Counter(tuple(step[:3]) for step in steps())
    assert len(times_taken) == 3 * 2 * 32 and times_taken.total() <= len(times_taken) + 3  # the kill costs one batch
    for log in project.folder.glob("results/tiny/logs/train/*/*/*.log"):
        assert log.read_text().count("resuming at") == 3 and log.read_text().count("Interrupted") == 2
    shown = (project / "log").read_text()
    for model in settings["only_models"]:
        assert re.findall(rf" {model} on shapes32, seed 0: epoch (\d)/2: .*validation \d", shown) == ["1", "2"], shown
    assert re.findall(r"submitted as job (\d+): train .*, and 2 more", shown) == [killed, retry], shown
    assert shown.count("resuming at") == 3 * 3 and "Error in group" in shown and "Failed:" not in shown, shown
