"""Which runs train together in one job, on one feed of batches."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from divnorm.files import short_hash, write_if_changed
from divnorm.results.plan import Plan, Run
from divnorm.workflow.costs import training_threads
from divnorm.workflow.frozen import STATE
from divnorm.workflow.machine import is_on_cluster, uses_gpu

if TYPE_CHECKING:  # jobs import this module, and are spared Snakemake
    from divnorm.workflow.internals import Job, Workflow

RUNS_ON_A_GPU = 9  # all of the paper's models
# What decides a run's batches and validation images. The precision is set for a whole process.
_SHARED = {"data", "batch_size", "drop_last", "augmentation", "validation_resize", "precision"}
_VARIABLE = "DIVNORM_TRAINING_GROUPS"
Group = tuple[Run, ...]


@cache
def groups_of(plan: Plan, gpu: bool) -> dict[str, Group]:
    """By the id of each run, its group, which includes it. A study's groups do not depend on what is finished."""
    most, alike = plan.study.runs_per_job or (RUNS_ON_A_GPU if gpu else 1), defaultdict(list)
    main = {run.id for runs in plan.main_runs.values() for run in runs}
    for run in plan.runs.values():
        # The sweep comes last, and a user's code could crash a whole process. So these get jobs of their own.
        # A run of no epochs, which is pretrained or a lesion, is always alone.
        network = run.recipe.network
        kind = run.id in main if run.recipe.epochs else run.id, bool(network.imported)
        alike[run.seed, run.recipe.model_dump_json(include=_SHARED), kind].append(run)
    groups: dict[str, Group] = {}
    for runs in alike.values():
        size = math.ceil(len(runs) / math.ceil(len(runs) / most))  # ten runs are five and five, not nine and one
        for start in range(0, len(runs), size):
            groups |= dict.fromkeys((run.id for run in runs[start : start + size]), tuple(runs[start : start + size]))
    return groups


def threads_of(plan: Plan, run: Run, gpu: bool) -> int:
    """Of the job that trains a run with its whole group."""
    return training_threads(plan.study, run, gpu, groups_of(plan, gpu).get(run.id, ()))


def name_of(group: Group) -> str:
    first = group[0]
    return f"train-{first.dataset}-seed{first.seed}-{short_hash([run.recipe.key for run in group])[:4]}"


def submission_of(plan: Plan, workflow: "Workflow", run: Run) -> str | None:
    """Under our Slurm profile, the runs that train together are one submission."""
    if not (is_on_cluster() and workflow.is_main_process) or len(group := _group_of(plan, run)) == 1:
        return None
    workflow.submit_as_one_job(name := name_of(group))
    return name


def schedule(plan: Plan, workflow: "Workflow") -> None:
    """A group's first job trains all its runs that the targets need. The other jobs then find their runs finished.

    Another cluster's executor would start those jobs at once, each with a GPU. So there every run trains alone.
    """

    def group_name(job: "Job") -> str | None:
        is_training = job.outputs and job.outputs[0].endswith(".trained")
        return name_of(_group_of(plan, plan.run_at(job.wildcards["run"]))) if is_training else None

    needed = defaultdict(list)
    for job in workflow.jobs_to_run() if is_on_cluster() or workflow.runs_jobs_here else ():
        if name := group_name(job):
            needed[name].append(plan.run_at(job.wildcards["run"]))
    _announce(shared := [runs for runs in needed.values() if runs[1:]])
    workflow.work_out_resources_again()
    if shared and not is_on_cluster():
        workflow.run_one_at_a_time(group_name)


def trained_with(plan: Plan, run: Run) -> Group:
    """The runs of its group that the targets need. Until the jobs are known, that is the whole group."""
    return (run, *map(plan.run_at, companions_of(run.id))) if _are_announced() else _group_of(plan, run)


def _group_of(plan: Plan, run: Run) -> Group:
    return groups_of(plan, uses_gpu(plan.study)).get(run.id, (run,))


def _announce(groups: Iterable[Iterable[Run]]) -> None:
    """Tells every job that is started from this process which runs to train together."""
    listed = sorted(sorted(run.id for run in group) for group in groups)
    path = (STATE / f"groups-{short_hash(listed)}.json").absolute()
    write_if_changed(path, json.dumps(listed))
    os.environ[_VARIABLE] = str(path)


def _are_announced() -> bool:
    return bool(os.environ.get(_VARIABLE))


def companions_of(run_id: str) -> list[str]:
    """Inside a job: the other runs of its group that the targets need."""
    groups = json.loads(Path(os.environ[_VARIABLE]).read_bytes()) if _are_announced() else []
    return [other for group in groups if run_id in group for other in group if other != run_id]
