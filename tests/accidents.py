"""The workflow's jobs, for a process that is about to be killed."""

import os

from divnorm.spec.study import Study
from divnorm.results.manifest import read_manifest
from divnorm.data.packed import PackedSplit
from divnorm.results.record import is_finished
from divnorm.workflow import job as jobs
from divnorm.workflow.frozen import freeze
from divnorm.workflow.measurements import measurements_of
from divnorm.results.plan import Plan


def parts(study):
    plan = Plan(study)
    return plan.packed("cifar100"), plan.main_runs["cifar100"][0], measurements_of(plan, "cifar100")["gini"]


def job(step, settings, begun):
    study = Study.model_validate_json(settings)
    study.data_dir.mkdir(parents=True, exist_ok=True)
    os.chdir(study.data_dir.parent)
    freeze(study, "")
    _, run, gini = parts(study)
    begun.set()
    if step == "pack":
        jobs.pack("cifar100")
    elif step == "train":
        jobs.train(run.id)
    else:
        jobs.measure("gini", run.id, gini.key)


def results(study):
    """What each step made, or None where the workflow would not take it for complete."""
    packed, run, gini = parts(study)
    return {
        "pack": read_manifest(packed) and PackedSplit(packed, "train").all_pixels().tobytes(),
        "train": (run.folder / "model.safetensors").read_bytes() if is_finished(run.folder) else None,
        "measure": gini.file(run).read_text() if gini.is_current(run) else None,
    }
