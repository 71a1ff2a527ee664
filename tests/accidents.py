"""The workflow's jobs, for a process that is about to be killed."""

import os

from divnorm.data.packed import PackedSplit
from divnorm.results.manifest import read_manifest
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished
from divnorm.spec.study import Study
from divnorm.workflow import job as jobs
from divnorm.workflow.code_hash import Code, Measurement
from divnorm.workflow.freshness import StoredRuns
from divnorm.workflow.frozen import freeze

GINI = str(Code("divnorm.measure.gini:measure"))


def parts(study):
    plan = Plan(study)
    gini = Measurement.of(study, "gini", GINI, study.analyses.of("gini"))
    return plan.packed("cifar100"), plan.main_runs["cifar100"][0], gini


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
        jobs.train(run.id, study.data_dir / "receipt", study.data_dir / "log")
    else:
        jobs.measure(run.id, study.data_dir / gini.file, GINI, repr(gini.settings))


def results(study):
    """What each step made, or None where the workflow would not take it for complete."""
    packed, run, gini = parts(study)
    due = StoredRuns(Plan(study)).why_due(run, gini.file, gini.code)
    return {
        "pack": read_manifest(packed) and PackedSplit(packed, "train").all_pixels().tobytes(),
        "train": (run.folder / "model.safetensors").read_bytes() if is_finished(run.folder) else None,
        "measure": None if due else (run.folder / gini.file).read_text(),
    }
