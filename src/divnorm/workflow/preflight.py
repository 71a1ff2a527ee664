"""Checks that stop the workflow before it wastes time or mixes results."""

import os
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from divnorm.data.layouts.listing import present, some
from divnorm.data.stimuli import identity
from divnorm.errors import UserError
from divnorm.results.manifest import Manifest, read_manifest
from divnorm.results.plan import Plan
from divnorm.results.record import check_fingerprint, check_place, is_finished, read_start
from divnorm.spec.datasets import BLURRED, size_in_words
from divnorm.workflow.freshness import sources_to_compare
from divnorm.workflow.frozen import arguments_with
from divnorm.workflow.machine import local_gpus

if TYPE_CHECKING:
    from divnorm.data.layouts.find import SourceSurvey

SMALLER_STUDIES = (
    "Two smaller studies run on any CPU: `snakemake all_figures --config study=demo` takes minutes, on generated "
    "images, and `snakemake all_figures --config study=laptop` takes hours, on real ones."
)


def check_stored(plan: Plan) -> None:
    """The stored runs must be the study's: in their own places, and of its images."""
    for run in plan.runs.values():
        if start := read_start(run.folder):
            check_place(run.folder, start)
    for dataset in plan.datasets:
        check_fingerprints(plan, dataset)
    if plan.study.partial and (names := sources_to_compare(plan)):
        raise UserError(
            f"sources.{names[0]} has changed or moved, so it must be compared with the packed images. A study with "
            "`partial` runs no job to do that. Run the workflow without `partial` first."
        )


def check_fingerprints(plan: Plan, dataset: str) -> None:
    """All of the study's runs on a data set, and its packed copy, must hold the same images."""
    manifest = read_manifest(plan.packed(dataset))
    reference = (plan.packed(dataset), manifest.fingerprint) if manifest else None
    for run in plan.runs.values():
        if run.dataset == dataset and (start := read_start(run.folder)):
            reference = reference or (run.folder, start.data.fingerprint)
            check_fingerprint(run.folder, start.data.fingerprint, *reference)


def check_sources(plan: Plan, datasets: Iterable[str]) -> None:
    """For data sets that are about to be packed."""
    for name in datasets:
        if not _needs_source(plan, name):
            continue
        if not (source := plan.source(name)):
            raise UserError(_how_to_name(plan, name))
        _check_readable(name, source)
        if (lost := survey_of(plan, name).lost) and not plan.study.packing.skip_unreadable:
            raise UserError(
                f"sources.{name} has {len(lost):,} images that are links leading nowhere: {some(lost)}. Restore them, "
                "or set packing.skip_unreadable to true."
            )


def sources_to_be_named(plan: Plan) -> Iterator[str]:
    """For every start, a dry run too. `check_sources` refuses only if a job needs the images."""
    for name in dict.fromkeys(run.dataset for run in plan.runs.values() if not is_finished(run.folder)):
        if not plan.source(name) and _needs_source(plan, name):
            yield f"sources.{name} is not set in config/local.yaml, so no target that needs those images can start."


def _needs_source(plan: Plan, name: str) -> bool:
    return not (plan.datasets[name].dataset.generated or plan.download(name) or read_manifest(plan.packed(name)))


def _how_to_name(plan: Plan, name: str) -> str:
    if name in plan.study.own_datasets:
        return f"sources.{name} is not set. Say where its images are, as `sources: {{{name}: /path}}`."
    without = arguments_with(f"datasets={{{plan.study.part_of(name)}: null}}")
    return (
        f"{plan.datasets[name].dataset.title} cannot be downloaded, and sources.{name} is not set. Put its path in "
        f"config/local.yaml, as `sources: {{{name}: /path/to/{name}}}`. To go on without it, run Snakemake with "
        f"`{without}`, or ask only for CIFAR-100 targets such as table2. {SMALLER_STUDIES}"
    )


def check_gpu(plan: Plan) -> None:
    """For training on this machine. torch takes seconds to import, so it is asked only if nvidia-smi finds none."""
    if plan.study.device == "cuda" and not local_gpus():
        import torch

        if not torch.cuda.is_available():
            raise UserError(
                f"The study {plan.study.name} trains on GPUs (device: cuda), and this machine has none. On a cluster, "
                f"add `--profile slurm`. {SMALLER_STUDIES}"
            )


def check_slurm() -> None:
    if not shutil.which("sbatch"):
        raise UserError(f"`--profile slurm` needs Slurm's sbatch, which is not on the PATH. {SMALLER_STUDIES}")


@cache
def survey_of(plan: Plan, name: str) -> "SourceSurvey":
    from divnorm.data.layouts.find import survey  # Arrow and SciPy, which most starts do not need

    return survey(plan.source(name) or plan.archive(name), plan.datasets[name])


def check_complete(plan: Plan, manifest: Manifest) -> None:
    """A copy of ImageNet that was cut short would cost days before a caption said so."""
    size = len(manifest.classes), *(split.images + len(split.skipped) for split in manifest.splits.values())
    expected = plan.datasets[manifest.name].dataset.full_size
    is_imagenet = manifest.name in ("imagenet", BLURRED)
    if is_imagenet and expected and expected != size and not plan.study.packing.allow_incomplete:
        raise UserError(
            f"sources.{manifest.name} has {size_in_words(size)}. It should have {size_in_words(expected)}. Complete "
            f"your copy, and delete {plan.packed(manifest.name)} to have it packed again. To train on the incomplete "
            "copy, set packing.allow_incomplete to true."
        )


def check_stimuli(plan: Plan) -> None:
    if source := plan.source("cue_conflict"):
        _check_readable("cue_conflict", source)
        identity(source)


def _check_readable(name: str, source: Path) -> None:
    if source.is_symlink():
        present(source)
    if not os.access(source, os.R_OK):
        raise UserError(f"sources.{name}: {source} {'cannot be read' if source.exists() else 'does not exist'}.")
