"""`divnorm plan`: what a study still needs, before anything is submitted."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rich.console import Console

from divnorm.claims.conditions import can_decide
from divnorm.claims.table import CLAIMS
from divnorm.cli import charges
from divnorm.cli.data_found import describe
from divnorm.cli.hours import hours_left
from divnorm.errors import UserError
from divnorm.results.plan import Plan, Run
from divnorm.results.record import is_finished
from divnorm.workflow import notices, preflight, stimuli
from divnorm.workflow.costs import network_size, packed_bytes
from divnorm.workflow.frozen import ARGUMENTS
from divnorm.workflow.internals import jobs_of_a_dry_run
from divnorm.workflow.resources import uses_gpu

DOWNLOAD_BYTES = {"cifar100": 170 * 10**6, "cifar10": 170 * 10**6, "imagenette": 1600 * 10**6}
QUEUED_AT_MOST = 50  # `jobs` in the Slurm profile


class PlannedJob(NamedTuple):
    rule: str
    run: str
    dataset: str
    is_short: bool  # on a cluster, the short measurements of a run share a job
    request: charges.Request | None  # None if it runs where Snakemake does


def show(plan: Plan, settings: list[str], console: Console, *, time_steps: bool) -> bool:
    """For `all_figures`. `settings` are those for Snakemake's --config. False if something is missing."""
    planned = _dry_run(settings)
    unfinished = [plan.run_at(job.run) for job in planned if job.rule == "train"]
    unfinished = [run for run in unfinished if not is_finished(run.folder)]
    unpacked = list(dict.fromkeys(job.dataset for job in planned if job.rule == "pack"))
    finished = sum(is_finished(run.folder) for run in plan.runs.values())

    def section(title: str, lines: list[str]) -> None:
        console.print(f"\n{title}", *lines, sep="\n  ")

    console.print(*notices.about(plan), sep="\n")
    requests = [job.request for job in planned if job.request]
    short = [job.run for job in planned if job.is_short]
    submitted = len(requests) - len(short) + len(set(short)) + bool(unfinished)  # and one that checks a node
    section(f"Jobs for all_figures ({finished} of {len(plan.runs)} runs are finished)", [])
    console.print(charges.table(requests))
    console.print(f"  Slurm would get {submitted} jobs. Downloads, measurements of weights and figures run here.")
    section("Hours", charges.totals(requests, plan.study.slurm))
    section("What the hours assume", list(charges.ASSUMPTIONS))
    if timed := hours_left(plan, unfinished, time_steps=time_steps):
        section("Training time left, as timed", timed)
    decided = [claim for claim in CLAIMS if can_decide(claim, plan)]
    primary = sum(claim.primary for claim in decided)
    section(
        "Claims", [f"At most {len(decided)} of the {len(CLAIMS)} rows can get a verdict, {primary} of them primary."]
    )
    section("Data", [f"{name}: {describe(plan, name)}" for name in plan.datasets])
    lines, full = disk(plan, unpacked, unfinished)
    section("Disk, estimated", lines)
    showing = [plan.run_at(job.run) for job in planned if job.rule == "shape_bias"]
    missing = _missing(plan, unpacked, showing) + full
    section("Missing", missing or ["Nothing."])
    if not missing:
        profile = ["--profile", "slurm"] if uses_gpu(plan.study, on_cluster=True) else []
        section("To start", [f"{shlex.join(['snakemake', 'all_figures', *profile])} {os.environ[ARGUMENTS]}"])
    return not missing


def _dry_run(settings: list[str]) -> list[PlannedJob]:
    """The jobs that Snakemake would run, which only the rules know. With cores to spare, each shows all its threads."""
    jobs = []
    for job in jobs_of_a_dry_run("all_figures", "--cores", "100000", *(["--config", *settings] if settings else [])):
        run, dataset = ("".join(re.findall(rf"^{name}=([^,]+)", job["wildcards"])) for name in ("run", "dataset"))
        dataset, request = dataset or run.partition("/")[0], None
        asked = {name: int(amount) for name, amount in re.findall(r"(?:^|, )(\w+)=(\d+)(?=,|$)", job["resources"])}
        if "expected_seconds" in asked:
            hours = asked["expected_seconds"] / 3600, asked["runtime"] / 60
            request = charges.Request(f"{dataset}: {job['rule']}", asked["gpu"], int(job["threads"]), *hours)
        jobs.append(PlannedJob(job["rule"], run, dataset, "short_measurements" in asked, request))
    return jobs


def disk(plan: Plan, unpacked: list[str], unfinished: list[Run]) -> tuple[list[str], list[str]]:
    """A line for each folder, and a complaint for each file system that is too small."""
    study = plan.study
    data = sum(
        packed_bytes(study, plan.datasets[name]) + (DOWNLOAD_BYTES[name] if plan.download(name) else 0)
        for name in unpacked
    )
    sizes = sorted(4 * network_size(run.recipe).weights for run in unfinished)
    kept = sum(4 * network_size(run.recipe).weights * (1 + len(study.keep_epochs)) for run in unfinished)
    # A run under way also holds two saved states, each twice the size of its weights.
    needs = {study.data_dir: data, study.results_dir: kept + 4 * sum(sizes[-QUEUED_AT_MOST:])}
    lines, full, by_device = [], [], Counter[int]()
    for folder, need in needs.items():
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        free = shutil.disk_usage(existing).free
        by_device[existing.stat().st_dev] += need
        lines.append(f"{folder}: {need / 1e9:.1f} GB more at the peak, {free / 1e9:.1f} GB free")
        if (total := by_device[existing.stat().st_dev]) > free:
            full.append(
                f"Disk space: the file system of {folder} needs {total / 1e9:.1f} GB, and has {free / 1e9:.1f}."
            )
    return lines, full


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
