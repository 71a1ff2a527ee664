"""The jobs that Snakemake would run for some targets, and those of them that Slurm would get as one."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from divnorm.results.plan import Plan, Run
from divnorm.workflow import costs, groups
from divnorm.workflow.internals import jobs_of_a_dry_run
from divnorm.workflow.resources import limits
from divnorm.workflow.turns import Room


class PlannedJob(NamedTuple):
    rule: str
    run: str
    dataset: str
    need: Room
    expected_seconds: float
    is_submitted: bool  # on a cluster. The others run where Snakemake does.
    batch: Hashable  # jobs of one batch take turns in one submission

    @property
    def stage(self) -> str:
        return f"{self.dataset}: {self.rule}"


def planned_jobs(plan: Plan, targets: list[str], settings: list[str]) -> list[PlannedJob]:
    """Only the rules know them. With cores to spare, each job shows all its threads."""
    jobs: list[PlannedJob] = []
    for job in jobs_of_a_dry_run(*targets, "--cores", "100000", *(["--config", *settings] if settings else [])):
        run, dataset = ("".join(re.findall(rf"^{name}=([^,]+)", job["wildcards"])) for name in ("run", "dataset"))
        asked = {name: int(amount) for name, amount in re.findall(r"(?:^|, )(\w+)=(\d+)(?=,|$)", job["resources"])}
        need = Room(asked.get("gpu", 0), int(job["threads"]), asked.get("mem_mb", 0))
        seconds = asked.get("expected_seconds", costs.SHORT_START_SECONDS)
        batch = ("short", run) if "short_measurements" in asked else len(jobs)
        dataset = dataset or run.partition("/")[0]
        jobs.append(PlannedJob(job["rule"], run, dataset, need, seconds, "expected_seconds" in asked, batch))
    return _with_training_in_groups(plan, jobs)


def _with_training_in_groups(plan: Plan, jobs: list[PlannedJob]) -> list[PlannedJob]:
    """What a run costs depends on which others of its group the targets need, and a dry run does not know that."""
    needed: dict[str, list[Run]] = defaultdict(list)
    for place, job in enumerate(jobs):
        if job.rule == "train":
            run = plan.run_at(job.run)
            name = groups.name_of(groups.groups_of(plan, bool(job.need.gpus)).get(run.id, (run,)))
            jobs[place] = job._replace(batch=name)
            needed[name].append(run)

    def in_its_group(job: PlannedJob) -> PlannedJob:
        run, gpu, group = plan.run_at(job.run), bool(job.need.gpus), needed[str(job.batch)]
        cost = costs.training(plan.study, run, gpu, group)
        memory = limits(cost, 1, plan.study.slurm)["mem_mb"]
        need = Room(job.need.gpus, costs.training_threads(plan.study, run, gpu, group), memory)
        return job._replace(need=need, expected_seconds=cost.expected)

    return [in_its_group(job) if job.rule == "train" else job for job in jobs]


def batches(jobs: list[PlannedJob]) -> dict[Hashable, list[PlannedJob]]:
    found = defaultdict(list)
    for job in jobs:
        found[job.batch].append(job)
    return found
