"""`divnorm doctor`: whether a study can run on this machine, or on a node of the cluster."""

import math
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from rich.console import Console

from divnorm.cli import site_checks
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished
from divnorm.workflow import costs, groups, slurm
from divnorm.workflow.file_locks import check_locks
from divnorm.workflow.machine import uses_gpu
from divnorm.workflow.resources import limits, site_resources
from divnorm.workflow.slurm_options import sbatch_options
from divnorm.workflow.slurm_watch import watching

Check = tuple[str, Callable[[], str]]  # its name; it returns what it found, or raises an error that says what to do
MINUTES = 15


def examine(plan: Plan, console: Console) -> bool:
    """False if a check failed."""
    from divnorm.cli.node_checks import ExaminedNode

    node = ExaminedNode(plan)
    passed = [_report(console, *check) for check in _of_site(plan)]
    passed.append(_report(console, "driver and torch", node.device) and _report(console, "precision", node.precision))
    if passed[-1]:
        passed += [
            _report(console, "compiler", node.compiler),
            _report(console, "fast paths", node.fast_paths),
            _report(console, "save and resume", node.save_and_resume),
            _report(console, "CUDA graph", node.cuda_graph),
        ]
        for dataset in plan.datasets:
            if runs := [run for run in plan.runs.values() if run.dataset == dataset and not is_finished(run.folder)]:
                passed.append(_report(console, f"time for {dataset}", partial(node.hours, runs)))
    else:
        console.print("The other checks cannot run until that failure is fixed.")
    console.print("\nAll is well." if all(passed) else f"\nFailed checks: {passed.count(False)}.")
    return all(passed)


def examine_on_node(plan: Plan, settings: list[str], console: Console) -> bool:
    """Submits `divnorm doctor` as a training job is submitted, and waits for it."""
    site, gpu = plan.study.slurm, uses_gpu(plan.study, on_cluster=True)
    threads = max(groups.threads_of(plan, run, gpu) for run in plan.runs.values())

    def largest(with_gpu: bool) -> str:
        most = {"runtime": site.max_minutes, "mem_mb": 1000 * site.max_memory_gb}
        cores = threads if with_gpu else max(map(plan.study.threads_for, plan.datasets))
        options = sbatch_options(cores, site_resources(site, gpu=with_gpu) | most, site.omit)
        tried = subprocess.run(["sbatch", "--test-only", *options, "--wrap=true"], capture_output=True, text=True)
        if tried.returncode:
            raise UserError(
                f"Slurm would not start `sbatch {shlex.join(options)}`: {tried.stderr.strip()}. In config/local.yaml, "
                "set `threads` and the settings under `slurm`, such as max_memory_gb, to what the partition allows."
            )
        partition = site.gpu_partition if with_gpu else site.cpu_partition
        if site.max_minutes > (allowed := _minutes_allowed(partition)):  # Slurm accepts that, and never starts the job
            raise UserError(
                f"{partition or 'The default partition'} allows {allowed:.0f} minutes. Lower slurm.max_minutes to "
                "that. If your QOS lifts the limit, run `divnorm doctor` on a node yourself instead."
            )
        return shlex.join(options)

    kinds = {"largest GPU job": True, "largest CPU job": False} if gpu else {"largest job": False}
    accepted = [_report(console, name, partial(largest, with_gpu)) for name, with_gpu in kinds.items()]
    if not all(accepted):
        return False
    memory = max(limits(costs.training(plan.study, run, gpu), 1, site)["mem_mb"] for run in plan.runs.values())
    asked = site_resources(site, gpu=gpu) | {"runtime": MINUTES, "mem_mb": memory}
    options = sbatch_options(threads, asked, site.omit)
    command = shlex.join([sys.executable, "-m", "divnorm", "doctor", *(f"--config={each}" for each in settings)])
    with watching():
        job = slurm.submit(command, ["--job-name=divnorm doctor", *options])
        console.print(f"Waiting for job {job}, which writes to {slurm.log_of(job)}. Ctrl-C cancels it.")
        while (status := slurm.status(job)) == "running":
            time.sleep(10)
    if not slurm.log_of(job).exists():
        raise UserError(
            f"Job {job} left no log. Unless the job was cancelled, the nodes do not share this folder. Move the "
            "workflow to a file system that they share."
        )
    console.print(slurm.log_of(job).read_text(errors="replace"), end="")
    return status == "success"


def _minutes_allowed(partitions: str | None) -> float:
    listing = subprocess.run(["sinfo", "--all", "--noheader", "--format=%P %l"], capture_output=True, text=True).stdout
    allowed = []
    for name, limit in re.findall(r"^(\S+) (\S+)$", listing, re.MULTILINE):
        if name.rstrip("*") in partitions.split(",") if partitions else name.endswith("*"):
            parts = map(int, reversed(re.findall(r"\d+", limit)))  # of [days-][hours:]minutes:seconds, or `infinite`
            allowed.append(sum(part * unit for part, unit in zip(parts, (0, 1, 60, 1440), strict=False)) or math.inf)
    return max(allowed, default=math.inf)


def _of_site(plan: Plan) -> Iterator[Check]:
    for setting in ("results_dir", "data_dir"):
        yield f"locks in {setting}", partial(check_locks, getattr(plan.study, setting), setting)
    yield "room", partial(site_checks.room, plan)
    if plan.study.node_dir:
        yield "node_dir", partial(site_checks.node_dir, plan)
    for dataset in plan.datasets:
        yield f"source of {dataset}", partial(site_checks.source, plan, dataset)
    if plan.source("cue_conflict"):
        yield "source of cue_conflict", partial(site_checks.stimuli, plan)


def _report(console: Console, name: str, check: Callable[[], str]) -> bool:
    try:
        console.print(f"ok      {name}: {check()}")
        return True
    except (UserError, OSError) as error:
        console.print(f"FAILED  {name}: {error}")
    except Exception as error:  # drivers and compilers fail in many ways, and the other checks still tell something
        console.print(f"FAILED  {name}: {type(error).__name__}: {error}")
        console.print("        If no line above explains this, try another node, and then report it as a bug.")
    return False
