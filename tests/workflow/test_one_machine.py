"""One machine with a GPU: which jobs run when, and what `divnorm plan` says of that."""

import re
from collections import Counter, namedtuple
from itertools import pairwise

import pytest
from helpers import study
from project import TINY

from divnorm.cli.plan import disk
from divnorm.results.plan import Plan
from divnorm.workflow import machine
from divnorm.workflow.turns import Room, Task, Turn, choose, finishing_times

MACHINE = Room(gpus=1, cores=8, memory_mb=32)


def on_gpu(cores, memory=1, priority=0):
    return Turn(Room(1, cores, memory), priority)


def on_cores(count, cores=1, memory=1, **more):
    return [Turn(Room(0, cores, memory), **more) for _ in range(count)]


def test_the_gpus_next_job_finds_its_cores_and_memory_free():
    small, large = on_gpu(2, priority=1), on_gpu(5, memory=20)
    assert len(chosen := choose(MACHINE, [*on_cores(9), large, small], [], [])) == 1 + 3 and chosen[0] is small
    assert len(choose(MACHINE, on_cores(9), [small], [large])) == 3
    assert len(choose(MACHINE, on_cores(9, memory=6), [small], [large])) == 2
    assert len(choose(MACHINE, on_cores(9), [small], [])) == 6
    assert len(choose(MACHINE._replace(gpus=2), on_cores(9), [small], [large])) == 1


def test_nothing_passes_a_job_that_the_gpu_waits_for():
    (packing,), busy = on_cores(1, cores=16, feeds_a_gpu=True), on_cores(1)
    assert choose(MACHINE, [*on_cores(3), on_gpu(2), packing], busy, []) == []
    assert choose(MACHINE, [*on_cores(3), on_gpu(2), packing], [], []) == [packing]


def test_no_job_waits_for_ever():
    """Neither for a GPU's job whose input has failed, nor because it asks for more than there is."""
    assert len(choose(MACHINE, on_cores(9), [], [on_gpu(8)])) == 8
    assert len(choose(MACHINE, on_cores(2, memory=99), [], [])) == 1
    assert len(choose(MACHINE._replace(gpus=2), [on_gpu(2, memory=99) for _ in range(3)], [], [])) == 2


def test_the_clock_counts_what_overlaps_once():
    tasks = {"pack": Task(*on_cores(1, cores=8, feeds_a_gpu=True), 5, ["a download that is done"])}
    for seed in range(3):
        tasks[seed] = Task(on_gpu(2, priority=-seed), 100, ["pack"])
        tasks |= {(seed, each): Task(*on_cores(1), 30, [seed]) for each in range(12)}
    ends = finishing_times(MACHINE, tasks)
    assert [ends[seed] for seed in range(3)] == [105, 205, 305]
    assert [max(ends[seed, each] for each in range(12)) for seed in range(3)] == [165, 265, 365]


def test_a_containers_limit_is_the_machines_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "MEMORY_LIMITS", [tmp_path / "absent", limit := tmp_path / "memory.max"])
    limit.write_text("max\n")
    assert machine.local_memory_mb() > 500
    limit.write_text("500000000\n")
    assert machine.local_memory_mb() == 500


# Stands in for every job's command. It notes when it ran and with what, and writes the job's receipt.
PRETENDED_JOB = """import pathlib, re, sys, time
arguments, start = " ".join(sys.argv[3:]), time.time()
kind = "attacks" if "attacks" in arguments else sys.argv[3]
time.sleep(0.1 if kind == "pack" else 0.4)
with open("jobs.txt", "a") as jobs:
    print(kind, re.search(r"--threads (\\d+)", arguments)[1], start, time.time(), file=jobs)
if kind != "pack":
    pathlib.Path(sys.argv[5]).touch()
"""
# The second rule is ready only after all training, and then needs more cores than training has.
OWN_RULES = """
rule measured:
    input: study.measurements(["gini", "activity"], "cifar100")

rule large:
    input: study.targets.runs
    output: "large.txt"
    threads: 3
    resources: gpu=1
    params: job=study.command
    shell: "{params.job} --log none large all {output} --threads {threads}"
"""
Ran = namedtuple("Ran", "kind threads start end")


def test_snakemake_measures_beside_a_pretended_gpu_and_never_keeps_it_waiting(empty, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (empty / "src/divnorm/workflow/job.py").write_text(PRETENDED_JOB)
    settings = {
        "device": "cuda",
        "threads": {"cifar100": None},
        "seeds": 2,
        "repeat_on_cifar": 1,
        "sweep": {"models": []},
    }
    empty.write("gpu.yaml", **TINY | settings)
    with (empty / "Snakefile").open("a") as rules:
        rules.write(OWN_RULES)
    empty.snakemake("gpu_work", "measured", "large", "--cores", "4", "--resources", "mem_mb=64000", study="gpu.yaml")
    rows = [line.split() for line in (empty / "jobs.txt").read_text().splitlines()]
    jobs = sorted((Ran(kind, *map(float, numbers)) for kind, *numbers in rows), key=lambda job: job.start)
    on_gpus, others = ([job for job in jobs[1:] if (job.kind != "measure") == gpu] for gpu in (True, False))
    assert Counter((job.kind, job.threads) for job in on_gpus) == {("train", 2): 4, ("attacks", 1): 2, ("large", 3): 1}
    assert all(first.end <= second.start for first, second in pairwise(on_gpus))
    assert [job.threads for job in others] == [1] * 8
    # Until the large job has run, three cores stay free for it, and measurements take turns on the fourth.
    (large,) = (job for job in on_gpus if job.kind == "large")
    before = [job for job in others if job.start < large.start]
    assert before and all(first.end <= second.start for first, second in pairwise(before))


def test_a_run_without_the_rest_of_its_group_gets_the_decoders_that_it_needs(empty, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (empty / "src/divnorm/workflow/job.py").write_text(PRETENDED_JOB)
    empty.write("photos.yaml", extends="paper", datasets={"cifar100": None, "imagenet": "shapes224"})
    with (empty / "Snakefile").open("a") as rules:
        rules.write('\nrule lone:\n    input: study.runs("imagenet", exactly(("batch",)))\n')
    empty.snakemake("lone", "--cores", "32", study="photos.yaml")
    assert re.findall(r"train (\d+)", (empty / "jobs.txt").read_text()) == ["16"]  # nine runs would share five


def test_plan_takes_targets_and_gives_the_time_by_the_clock(empty, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    empty.edit("profiles/slurm/config.yaml", "jobs: 50", "jobs: 7")
    text = empty.divnorm("plan", "pilot", "gpu_work", "--config", "network={width: 0.25}").text
    assert re.findall(r"cifar100: (\w+) +(\d+)", text) == [("attacks", "32"), ("pack", "1"), ("train", "56")]
    assert "snakemake gpu_work --config" in text and "charged" not in text and "if 7 jobs run at once" in text
    assert re.search(r"On this machine \(2 GPUs, .*The GPU's work is done after", text)


@pytest.mark.parametrize(("free", "advice"), [(100, None), (36, "`--jobs 3`"), (20, None)])
def test_the_pilot_needs_room_for_its_weights_and_one_jobs_saves(free, advice, monkeypatch):
    monkeypatch.setattr("divnorm.cli.plan.local_gpus", lambda: 1)
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(free * 1e9))
    plan = Plan(study("pilot"))
    (_, results, further), full = disk(plan, [], list(plan.runs.values()))
    # 56 runs of 57 million weights, of which 8 are under way, with two states of weights and momentum each.
    assert float(re.search(r"([\d.]+) GB more", results)[1]) == pytest.approx(57.3e6 * 4 * (56 + 8 * 4) / 1e9, abs=0.3)
    assert bool(full) == (free == 20) and (advice in further if advice else "--jobs" not in further)
