"""How long some jobs would take by the clock, on one machine or on a cluster."""

import math
from collections.abc import Hashable
from pathlib import Path

import yaml

from divnorm.cli.planned_jobs import PlannedJob, batches
from divnorm.results.plan import Plan
from divnorm.workflow.internals import usable_cores
from divnorm.workflow.machine import local_gpus, local_memory_mb
from divnorm.workflow.start import priority
from divnorm.workflow.turns import Room, Task, Turn, finishing_times

SLURM_PROFILE = Path("profiles/slurm/config.yaml")
RENTED_MACHINE = Room(gpus=1, cores=16, memory_mb=128_000)  # stands in for a machine that has no GPU


def jobs_at_once() -> int | None:
    """Under our Slurm profile. None if it sets no limit."""
    limit = yaml.safe_load(SLURM_PROFILE.read_bytes()).get("jobs") if SLURM_PROFILE.exists() else None
    return limit if isinstance(limit, int) else None


def on_one_machine(plan: Plan, jobs: list[PlannedJob]) -> str:
    needs_gpu, machine = any(job.need.gpus for job in jobs), Room(local_gpus(), usable_cores(), local_memory_mb())
    where = "On this machine"
    if needs_gpu and not machine.gpus:
        where, machine = "On one machine", RENTED_MACHINE
    gpus = f"{machine.gpus} GPU{'s' * (machine.gpus > 1)}, " * needs_gpu
    tasks = _tasks(plan, jobs, machine)
    ends = finishing_times(machine, tasks)
    whole = f"{where} ({gpus}{machine.cores} cores, {machine.memory_mb / 1000:.0f} GB): {_hours(*ends.values())}."
    of_gpus = [end for name, end in ends.items() if tasks[name].turn.need.gpus]
    return f"{whole} The GPU's work is done after {_hours(*of_gpus)}." if needs_gpu else whole


def on_a_cluster(plan: Plan, jobs: list[PlannedJob]) -> str:
    at_once = jobs_at_once()
    tasks = _tasks(plan, jobs, Room(math.inf, math.inf, math.inf))
    in_one_place = {name: task._replace(turn=Turn(Room(0, 1, 0), task.turn.priority)) for name, task in tasks.items()}
    ends = finishing_times(Room(0, at_once or math.inf, math.inf), in_one_place)
    return f"On Slurm, if {at_once or 'all'} jobs run at once and none waits in the queue: {_hours(*ends.values())}."


def _tasks(plan: Plan, jobs: list[PlannedJob], machine: Room) -> dict[Hashable, Task]:
    """Each waits for the stages before it: download, packing, its run's training, and for an output all the rest."""
    making = {(job.rule, job.run or job.dataset): job.batch for job in jobs}
    of_data = {job.batch for job in jobs if job.dataset}
    for_gpus, tasks = {job.dataset for job in jobs if job.need.gpus}, {}
    for name, batch in batches(jobs).items():
        job = batch[0]
        before = ("download", job.dataset), ("pack", job.dataset), ("fetch", job.run), ("train", job.run)
        rules = [rule for rule, _ in before]
        earlier = before[: rules.index(job.rule)] if job.rule in rules else before
        after = {making[each] for each in earlier if each in making} if job.dataset else of_data
        need = Room(*map(max, zip(*(each.need for each in batch), strict=True)))
        turn = Turn(
            need,
            priority(plan, plan.run_at(job.run)) if job.rule == "train" else 0,
            feeds_a_gpu=job.rule in rules and job.dataset in for_gpus,
        )
        # A job that keeps its cores busy is slower with fewer.
        slower = 1 if need.gpus else max(1, need.cores / machine.cores)
        tasks[name] = Task(turn, slower * sum(each.expected_seconds for each in batch), after)
    return tasks


def _hours(*seconds: float) -> str:
    last = max(seconds, default=0)
    return f"{last / 3600:,.1f} hours" if last >= 3600 else f"{math.ceil(last / 60)} min"
