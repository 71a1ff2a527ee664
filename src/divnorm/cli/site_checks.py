"""The doctor's checks of file systems and sources."""

import os
import shutil
from pathlib import Path

from divnorm.cli.data_found import describe
from divnorm.cli.plan import disk
from divnorm.errors import UserError
from divnorm.results.manifest import read_manifest
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished
from divnorm.workflow import preflight
from divnorm.workflow.costs import packed_bytes


def room(plan: Plan) -> str:
    unpacked = [name for name in plan.datasets if not read_manifest(plan.packed(name))]
    lines, full = disk(plan, unpacked, [run for run in plan.runs.values() if not is_finished(run.folder)])
    if full:
        raise UserError(f"{' '.join(full)} Free some space, or set data_dir or results_dir to a larger disk.")
    return f"{'; '.join(lines)}. Quotas are not checked."


def node_dir(plan: Plan) -> str:
    folder = Path(os.path.expandvars(plan.study.node_dir or "")).expanduser()
    if "$" in str(folder):
        raise UserError(
            f"{folder} names a variable that is not set here. If only the compute nodes set it, run `divnorm doctor "
            "--slurm`. Otherwise change node_dir."
        )
    folder.mkdir(parents=True, exist_ok=True)
    need = sum(packed_bytes(plan.study, spec) for spec in plan.datasets.values() if spec.dataset.photos)
    found = f"{folder}: {need / 1e9:.1f} GB needed, {(free := shutil.disk_usage(folder).free) / 1e9:.1f} GB free"
    if need > free:
        raise UserError(f"{found}. Set node_dir to a larger disk, or leave it out.")
    return found


def source(plan: Plan, dataset: str) -> str:
    preflight.check_sources(plan, [dataset])
    if manifest := read_manifest(plan.packed(dataset)):
        preflight.check_complete(plan, manifest)
    return describe(plan, dataset)


def stimuli(plan: Plan) -> str:
    preflight.check_stimuli(plan)
    return str(plan.source("cue_conflict"))
