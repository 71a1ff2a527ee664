"""`divnorm plan`: what a study still needs, before anything is submitted."""

import os
import shlex
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from rich.console import Console

from divnorm.claims.conditions import can_decide
from divnorm.claims.table import CLAIMS
from divnorm.cli import charges, clock
from divnorm.cli.data_found import describe
from divnorm.cli.hours import hours_left
from divnorm.cli.planned_jobs import batches, planned_jobs
from divnorm.errors import UserError
from divnorm.results.plan import Plan, Run
from divnorm.results.record import is_finished
from divnorm.workflow import groups, notices, preflight, stimuli
from divnorm.workflow.costs import network_size, packed_bytes
from divnorm.workflow.frozen import ARGUMENTS
from divnorm.workflow.machine import local_gpus, uses_gpu

DOWNLOAD_BYTES = {"cifar100": 170 * 10**6, "cifar10": 170 * 10**6, "imagenette": 1600 * 10**6}


def show(plan: Plan, targets: list[str], settings: list[str], console: Console, *, time_steps: bool) -> bool:
    """`settings` are those for Snakemake's --config. False if something is missing."""
    planned = planned_jobs(plan, targets, settings)
    unfinished = [plan.run_at(job.run) for job in planned if job.rule == "train"]
    unfinished = [run for run in unfinished if not is_finished(run.folder)]
    unpacked = list(dict.fromkeys(job.dataset for job in planned if job.rule == "pack"))
    finished = sum(is_finished(run.folder) for run in plan.runs.values())

    def section(title: str, lines: list[str]) -> None:
        console.print(f"\n{title}", *lines, sep="\n  ")

    console.print(*notices.about(plan), sep="\n")
    charged = [job for job in planned if job.is_submitted]
    submitted = len(batches(charged)) + bool(unfinished)  # and one that checks a node
    section(f"Jobs for {' '.join(targets)} ({finished} of {len(plan.runs)} runs are finished)", [])
    console.print(charges.table(charged))
    console.print(f"  Slurm would get {submitted} jobs. Downloads, measurements of weights and figures run here.")
    section("Hours", [charges.total(charged)])
    section("By the clock", [clock.on_one_machine(plan, planned), clock.on_a_cluster(plan, planned)])
    section("What the hours assume", list(charges.ASSUMPTIONS))
    if timed := hours_left(plan, unfinished, time_steps=time_steps):
        section("Training time left, as timed", timed)
    decided = [claim for claim in CLAIMS if can_decide(claim, plan)]
    primary = sum(claim.primary for claim in decided)
    rows = f"{len(decided)} of the {len(CLAIMS)} rows of claims.csv"
    section("Claims", [f"At most {rows} can get a verdict, {primary} of them primary."])
    section("Data", [f"{name}: {describe(plan, name)}" for name in plan.datasets])
    lines, full = disk(plan, unpacked, unfinished)
    section("Disk, estimated", lines)
    showing = [plan.run_at(job.run) for job in planned if job.rule == "shape_bias"]
    missing = _missing(plan, unpacked, showing) + full
    section("Missing", missing or ["Nothing."])
    if not missing:
        here = f"{shlex.join(['snakemake', *targets])} {os.environ[ARGUMENTS]}"
        on_slurm = f"{shlex.join(['snakemake', *targets, '--profile', 'slurm'])} {os.environ[ARGUMENTS]}"
        can_run_here = local_gpus() or not any(job.need.gpus for job in planned)
        if not uses_gpu(plan.study, on_cluster=True) or (can_run_here and not shutil.which("sbatch")):
            section("To start", [here])
        else:
            section("To start", [f"On Slurm: {on_slurm}", f"On one machine: {here}"])
    return not missing


def disk(plan: Plan, unpacked: list[str], unfinished: list[Run]) -> tuple[list[str], list[str]]:
    """Lines on each folder, and a complaint for each file system that is too small for one job on each GPU here."""
    study = plan.study
    data = sum(
        packed_bytes(study, plan.datasets[name]) + (DOWNLOAD_BYTES[name] if plan.download(name) else 0)
        for name in unpacked
    )
    kept = sum(4 * network_size(run.recipe).weights * (1 + len(study.keep_epochs)) for run in unfinished)
    saves = _saved_states(plan, unfinished)
    under_way = saves[: max(1, local_gpus())]
    lines, full, by_device, spare = [], [], Counter[int](), 0
    for folder, need in ((study.data_dir, data), (study.results_dir, kept + sum(under_way))):
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        free = shutil.disk_usage(existing).free
        by_device[existing.stat().st_dev] += need
        lines.append(f"{folder}: {need / 1e9:.1f} GB more at the peak, {free / 1e9:.1f} GB free")
        if (spare := free - (total := by_device[existing.stat().st_dev])) < 0:
            full.append(
                f"Disk space: the file system of {folder} needs {total / 1e9:.1f} GB, and has {free / 1e9:.1f}."
            )
    if further := saves[len(under_way) : clock.jobs_at_once()]:
        fitting = len(under_way) + sum(total <= spare for total in accumulate(further))
        advice = f" There is room for {fitting} at once, so pass `--jobs {fitting}`." * (0 <= spare < sum(further))
        lines.append(
            f"Weights take {kept / 1e9:.1f} GB of that. Each further training job that runs at the same time, as on a "
            f"cluster, holds up to {further[0] / 1e9:.1f} GB more until it ends.{advice}"
        )
    return lines, full


def _saved_states(plan: Plan, unfinished: list[Run]) -> list[int]:
    """The bytes of each training job, largest first. A run under way has two states, each twice its weights' size."""
    together, by_job = groups.groups_of(plan, uses_gpu(plan.study)), defaultdict[str, int](int)
    for run in unfinished:
        by_job[together.get(run.id, (run,))[0].id] += 2 * 2 * 4 * network_size(run.recipe).weights
    return sorted(by_job.values(), reverse=True)


def _missing(plan: Plan, unpacked: list[str], showing: list[Run]) -> list[str]:
    checks: list[Callable[[], None]] = [partial(preflight.check_sources, plan, [name]) for name in unpacked]
    if any(stimuli.location(plan, run) for run in showing):
        checks.append(partial(preflight.check_stimuli, plan))
    problems = []
    for check in checks:
        try:
            check()
        except UserError as error:
            problems.append(str(error))
    return problems
