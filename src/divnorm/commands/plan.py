"""`divnorm plan`: what a study still needs, before anything is submitted."""

import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial

from rich.console import Console

from divnorm.commands.hours import hours_left
from divnorm.data.catalog import DataSpec
from divnorm.data.manifest import read_manifest
from divnorm.errors import UserError
from divnorm.train.record import is_finished
from divnorm.train.run import Run
from divnorm.workflow import guards
from divnorm.workflow.conclusions import conclusions_of
from divnorm.workflow.costs import dataset_size, network_size
from divnorm.workflow.measurements import Measurement
from divnorm.workflow.notices import notices
from divnorm.workflow.plan import Plan
from divnorm.workflow.products import targets_of

# A packed photograph of 256 x 341 at quality 90, and an original of ImageNet, roughly.
PHOTO_BYTES, ORIGINAL_BYTES = 35_000, 115_000
DOWNLOAD_BYTES = {"cifar100": 170 * 10**6, "imagenette": 1600 * 10**6}
QUEUED_AT_MOST = 50  # `jobs` in the Slurm profile


def show(plan: Plan, console: Console, *, time_steps: bool) -> bool:
    """For `all_figures`. False if something is missing."""
    targets = targets_of(plan)
    products = conclusions_of(plan, targets)[1].parts
    runs = {run.id: run for product in products for run in product.runs}
    unfinished = [run for run in runs.values() if not is_finished(run.folder)]
    wanted = {
        (each.name, run.id): (each, run)
        for product in products
        for run in product.runs
        for each in product.measurements
    }
    stale = [each for each, run in wanted.values() if not each.is_current(run)]
    needed = {run.dataset for run in unfinished} | {each.dataset for each in stale if each.kind.reads == "images"}
    unpacked = [name for name in plan.datasets if name in needed and not read_manifest(plan.packed(name))]

    def section(title: str, lines: list[str]) -> None:
        console.print(f"\n{title}", *lines, sep="\n  ")

    console.print(*list(notices(plan))[1:], sep="\n", end="")
    jobs = Counter(f"pack {name}" for name in unpacked) + Counter(f"train on {run.dataset}" for run in unfinished)
    jobs += Counter(f"measure {each.name}" for each in stale)
    submitted = len(unpacked) + len(unfinished) + sum(each.kind.reads != "weights" for each in stale)
    section(
        f"Jobs for all_figures ({len(runs) - len(unfinished)} of {len(runs)} runs are finished)",
        [f"{count:5d}  {job}" for job, count in jobs.items()]
        + [f"Slurm would get {submitted} of them. The rest, and the tables, figures and report, run here."],
    )
    lines, full = _disk(plan, unpacked, unfinished)
    section("Disk, estimated", lines)
    section("Training time left", hours_left(plan, unfinished, time_steps=time_steps))
    missing = _missing(plan, unpacked, stale) + full
    section("Missing", missing or ["Nothing."])
    return not missing


def _disk(plan: Plan, unpacked: list[str], unfinished: list[Run]) -> tuple[list[str], list[str]]:
    """A line for each folder, and a complaint for each file system that is too small."""
    study = plan.study
    data = sum(
        _packed_bytes(plan.datasets[name]) + (DOWNLOAD_BYTES[name] if plan.download(name) else 0) for name in unpacked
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


def _packed_bytes(spec: DataSpec) -> int:
    photo = round(PHOTO_BYTES * (spec.short_side / 256) ** 2) if spec.short_side else ORIGINAL_BYTES
    return sum(dataset_size(spec)[1:]) * (3072 if spec.dataset.role == "cifar100" else photo)


def _missing(plan: Plan, unpacked: list[str], stale: list[Measurement]) -> list[str]:
    checks: list[Callable[[], None]] = [partial(guards.check_sources, plan, [name]) for name in unpacked]
    checks += [partial(guards.check_fingerprints, plan, name) for name in plan.datasets]
    if any(each.needs_real_stimuli for each in stale):
        checks.append(partial(guards.check_stimuli, plan))
    problems = []
    for check in checks:
        try:
            check()
        except UserError as error:
            problems.append(str(error))
    return problems
