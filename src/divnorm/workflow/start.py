"""One start of Snakemake: reading the study, and what is done before the first job."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.results.listing import write_run_list
from divnorm.results.manifest import read_manifest
from divnorm.results.measurement import weights_of
from divnorm.results.plan import Plan
from divnorm.results.record import MEASUREMENTS
from divnorm.results.users import note_what_is_used
from divnorm.spec.load import load_study
from divnorm.workflow import notices, preflight, stimuli
from divnorm.workflow.code_hash import Code
from divnorm.workflow.freshness import StoredRuns, write_reasons
from divnorm.workflow.frozen import ON_CLUSTER, as_arguments, freeze, package_alone
from divnorm.workflow.inputs import measurement_made_in
from divnorm.workflow.internals import Job, Workflow
from divnorm.workflow.resources import local_gpus


def read_study(workflow: Workflow, config: Mapping[str, Any]) -> Plan:
    """Checks it against what is stored, and hands it on to the jobs."""
    as_module = {"study" if key == "extends" else key: value for key, value in config.items()}
    files, overrides = workflow.given_settings(config) or ((), as_module)
    plan = Plan(study := load_study(workflow.snakefile_folder / "config", files, overrides))
    # To standard error: anything on standard output would corrupt `--dag | dot`.
    print(notices.heading(plan), *notices.about(plan), sep="\n", file=sys.stderr, flush=True)
    preflight.check_stored(plan)
    for function in [
        *(own.function for own in study.measurements.values()),
        *(own.function for own in study.figures.values()),
    ]:
        str(Code(function))  # a wrong import path is named before anything trains
    write_reasons()
    freeze(study, as_arguments(study, files, overrides))
    os.environ |= {"DIVNORM_PACKAGE": str(package_alone()), "DIVNORM_PYTHON": sys.executable, ON_CLUSTER: ""}
    if workflow.has_resource_scope("divnorm_on_cluster"):  # the mark of our Slurm profile
        os.environ[ON_CLUSTER] = "yes"
        workflow.lift_the_limit_of_all_cores()
    elif study.device != "cpu":
        workflow.limit_by_default("gpu", local_gpus)
    return plan


def prepare_jobs(plan: Plan, jobs: list[Job], stored: StoredRuns) -> None:
    """Jobs are known by their outputs, since a module's rules have other names."""
    jobs = [job for job in jobs if job.outputs]
    preflight.check_sources(plan, [job.wildcards["dataset"] for job in jobs if job.outputs[0].endswith(".packed")])
    for dataset in {plan.run_at(job.wildcards["run"]).dataset for job in jobs if job.outputs[0].endswith(".trained")}:
        if manifest := read_manifest(plan.packed(dataset)):
            preflight.check_complete(plan, manifest)
    _check_measuring(plan, [job for job in jobs if {"run", "key"} <= job.wildcards.keys()], stored)
    note_what_is_used(plan)
    write_run_list(plan)
    notices.set_aside_left_out(plan)
    # Snakemake deletes an output that is older than an input, as after copying from a clock that is ahead.
    for path in {path for job in jobs for path in job.inputs}:
        with suppress(OSError):
            if Path(path).stat().st_mtime > time.time():
                os.utime(path)


def _check_measuring(plan: Plan, jobs: list[Job], stored: StoredRuns) -> None:
    runs = [plan.run_at(job.wildcards["run"]) for job in jobs]
    for job, run in zip(jobs, runs, strict=True):
        record, file = stored.record(run), run.folder / MEASUREMENTS / Path(job.outputs[0]).name
        if record and record.status == "learned" and not weights_of(file).exists():
            raise UserError(
                f"{file} is missing, damaged or forced, and making it needs {weights_of(file)}, which is not there. "
                "Copy the weights here, or measure where they are."
            )
    showing = [run for job, run in zip(jobs, runs, strict=True) if measurement_made_in(job.outputs) == "shape_bias"]
    if any(stimuli.location(plan, run) for run in showing):
        preflight.check_stimuli(plan)
