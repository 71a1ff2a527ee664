"""One start of Snakemake: reading the study, and what is done before the first job."""

import atexit
import os
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.files import short_hash
from divnorm.results.leftovers import discard_leftovers
from divnorm.results.listing import write_run_list
from divnorm.results.manifest import read_manifest
from divnorm.results.measurement import weights_of
from divnorm.results.plan import Plan, Run
from divnorm.results.record import MEASUREMENTS, is_finished
from divnorm.results.users import note_what_is_used
from divnorm.spec.lesions import POOL_LESIONS
from divnorm.spec.load import load_study
from divnorm.spec.site import Site
from divnorm.workflow import notices, preflight, slurm, stimuli
from divnorm.workflow.code_hash import Code
from divnorm.workflow.display import Display
from divnorm.workflow.freshness import StoredRuns, sources_to_compare, write_reasons
from divnorm.workflow.frozen import ON_CLUSTER, STATE, as_arguments, freeze, package_alone
from divnorm.workflow.graph import readable
from divnorm.workflow.inputs import measurement_made_in
from divnorm.workflow.internals import Job, Workflow
from divnorm.workflow.layer_check import check_layers_at_start
from divnorm.workflow.machine import local_gpus
from divnorm.workflow.slurm_watch import watching

NODE_CHECKED = f"{STATE}/nodes/{{dataset}}/{{site}}.checked"


def read_study(workflow: Workflow, config: Mapping[str, Any]) -> Plan:
    """Checks it against what is stored, and hands it on to the jobs."""
    as_module = {"study" if key == "extends" else key: value for key, value in config.items()}
    files, overrides = workflow.given_settings(config) or ((), as_module)
    plan = Plan(study := load_study(workflow.snakefile_folder / "config", files, overrides))
    # To standard error: anything on standard output would corrupt `--dag | dot`.
    print(notices.heading(plan), *notices.about(plan), sep="\n", file=sys.stderr, flush=True)
    workflow.tell(Display(plan, workflow.output))
    workflow.print_the_graph_through(readable)
    preflight.check_stored(plan)
    for notice in check_layers_at_start(plan):
        print(notice, file=sys.stderr, flush=True)
    for function in [
        *(own.function for own in study.measurements.values()),
        *(own.function for own in study.figures.values()),
        *(lesion.edit for lesion in map(study.lesion, study.models) if lesion and lesion.edit not in POOL_LESIONS),
    ]:
        str(Code(function))  # a wrong import path is named before anything trains
    write_reasons()
    freeze(study, as_arguments(study, files, overrides))
    os.environ |= {"DIVNORM_PACKAGE": str(package_alone()), "DIVNORM_PYTHON": sys.executable, ON_CLUSTER: ""}
    if workflow.has_resource_scope("divnorm_on_cluster"):  # the mark of our Slurm profile
        os.environ[ON_CLUSTER] = "yes"
        os.environ[slurm.SETTINGS] = study.slurm.model_dump_json()
        workflow.lift_the_limit_of_all_cores()
        until_exit = ExitStack()
        until_exit.enter_context(watching())
        atexit.register(until_exit.close)
    elif study.device != "cpu":
        workflow.limit_by_default("gpu", local_gpus)
    for notice in preflight.sources_to_be_named(plan):
        print(notice, file=sys.stderr, flush=True)
    return plan


@cache
def node_check_to_pass(plan: Plan) -> list[str]:
    """A pass holds while the site's settings, the precisions and torch stay, so a restart need not queue for one."""
    if not os.environ[ON_CLUSTER]:
        return []
    site = plan.study.model_dump(mode="json", include=set(Site.model_fields))
    precisions = sorted({run.recipe.precision for run in plan.runs.values()})
    key = short_hash([site, precisions, sys.executable, version("torch")])
    receipt = NODE_CHECKED.format(dataset=next(iter(plan.datasets)), site=key)
    return [] if Path(receipt).exists() else [receipt]


def priority(plan: Plan, run: Run) -> int:
    """Runs on photographs come first, since they take hours. The others go seed by seed, so that partial results are
    paired, and the sweep comes last."""
    seeds = list(plan.study.seeds_in(plan.study.part_of(run.dataset)))
    if run.id not in _main_runs(plan) or run.seed not in seeds:
        return 0
    return 1000 * (1 + run.recipe.data.dataset.photos) - seeds.index(run.seed)  # there are at most 1,000 seeds


@cache
def _main_runs(plan: Plan) -> set[str]:
    return {run.id for runs in plan.main_runs.values() for run in runs}


def prepare_jobs(plan: Plan, workflow: Workflow, stored: StoredRuns) -> None:
    """Jobs are known by their outputs, since a module's rules have other names."""
    jobs = [job for job in workflow.jobs_to_run() if job.outputs]
    packing = [job.wildcards["dataset"] for job in jobs if job.outputs[0].endswith(".packed")]
    preflight.check_sources(plan, packing)
    for dataset in set(sources_to_compare(plan)).difference(packing):
        _check_is_not_used(dataset, jobs)
    training = [plan.run_at(job.wildcards["run"]) for job in jobs if job.outputs[0].endswith(".trained")]
    if os.environ[ON_CLUSTER]:
        preflight.check_slurm()
        workflow.submit_in_order_of_priority()
    elif workflow.runs_jobs_here and not all(is_finished(run.folder) for run in training):
        preflight.check_gpu(plan)
    for dataset in {run.dataset for run in training}:
        if manifest := read_manifest(plan.packed(dataset)):
            preflight.check_complete(plan, manifest)
    _check_measuring(plan, [job for job in jobs if {"run", "key"} <= job.wildcards.keys()], stored)
    note_what_is_used(plan)
    write_run_list(plan)
    notices.set_aside_left_out(plan)
    for run in plan.runs.values():
        with suppress(OSError):  # the runs may be someone else's
            discard_leftovers(run.folder)
    # Snakemake deletes an output that is older than an input, as after copying from a clock that is ahead. It goes by
    # the later of a link's own time and its file's.
    for path, follow in product({path for job in jobs for path in job.inputs}, (True, False)):
        with suppress(OSError):
            if Path(path).stat(follow_symlinks=follow).st_mtime > time.time():
                os.utime(path, follow_symlinks=follow)


def _check_is_not_used(dataset: str, jobs: list[Job]) -> None:
    """For a source that no job is about to compare. A user's rule without `study.check()` does not wait for that."""
    if any(Path(path).is_relative_to(STATE) and dataset in Path(path).parts for job in jobs for path in job.inputs):
        raise UserError(
            f"sources.{dataset} has changed or moved, so it must be compared with the packed images first. Run "
            "Snakemake with `train_all --until pack`."
        )


def _check_measuring(plan: Plan, jobs: list[Job], stored: StoredRuns) -> None:
    runs = [plan.run_at(job.wildcards["run"]) for job in jobs]
    for job, run in zip(jobs, runs, strict=True):
        record, file = stored.record(run), run.folder / MEASUREMENTS / Path(job.outputs[0]).name
        if record and record.status == "learned" and not weights_of(file).exists():
            raise UserError(
                f"{file} has to be made, since it is missing, damaged or forced to rerun. Making it needs "
                f"{weights_of(file)}, which is not there. Copy the weights here, or run the workflow on the machine "
                "that has them."
            )
    showing = [run for job, run in zip(jobs, runs, strict=True) if measurement_made_in(job.outputs) == "shape_bias"]
    if any(stimuli.location(plan, run) for run in showing):
        preflight.check_stimuli(plan)
