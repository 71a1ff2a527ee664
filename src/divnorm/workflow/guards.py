"""Checks that stop the workflow before it wastes time or mixes results."""

import os
from collections.abc import Iterable
from pathlib import Path

from divnorm.data.manifest import Manifest, read_manifest
from divnorm.data.stimuli import identity
from divnorm.errors import UserError
from divnorm.train.record import check_fingerprint, is_finished, read_record, read_start, weights_name
from divnorm.train.run import Run
from divnorm.workflow.plan import RECEIPT, Plan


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
        dataset, source = plan.datasets[name].dataset, plan.source(name)
        if dataset.generated or plan.download(name) or read_manifest(plan.packed(name)):
            continue
        if source is None:
            raise UserError(
                f"{dataset.title} cannot be downloaded, and sources.{name} is not set. Put its path in "
                f"config/local.yaml, as `sources: {{{name}: /path/to/{name}}}`. To go on without it, add "
                f"--config 'datasets={{{dataset.role}: null}}', or ask only for CIFAR-100 targets such as table2."
            )
        _check_readable(name, source)


def check_complete(plan: Plan, manifest: Manifest) -> None:
    """A copy of ImageNet that was cut short would cost days before a caption said so."""
    size = len(manifest.classes), *(split.images + len(split.skipped) for split in manifest.splits.values())
    expected = plan.datasets[manifest.name].dataset.full_size
    if manifest.name == "imagenet" and size != expected and not plan.study.packing.allow_incomplete:
        raise UserError(
            f"sources.imagenet has {size} classes, training and validation images, not {expected}. Complete it and "
            f"delete {plan.packed('imagenet')}, or set packing.allow_incomplete to true."
        )


def check_stimuli(plan: Plan) -> None:
    if source := plan.source("cue_conflict"):
        _check_readable("cue_conflict", source)
        identity(source)


def check_weights(run: Run, measurement: str) -> None:
    """Before a measurement is made again: Snakemake deletes the old one first."""
    weights = run.folder / weights_name()
    if is_finished(run.folder) and not weights.exists() and read_record(run.folder).status == "learned":
        raise UserError(
            f"The measurement {measurement} is missing or out of date, and making it needs {weights}, "
            "which is not there. Copy the weights here, or measure where they are."
        )


def _check_readable(name: str, source: Path) -> None:
    if not os.access(source, os.R_OK):
        raise UserError(f"sources.{name}: {source} {'cannot be read' if source.exists() else 'does not exist'}.")


def drop_empty_receipts(plan: Plan) -> None:
    """A receipt whose run or data have gone would make Snakemake believe that they are there."""
    for run in plan.runs.values():
        if not is_finished(run.folder):
            (run.folder / RECEIPT).unlink(missing_ok=True)
    for dataset in plan.datasets:
        if not read_manifest(plan.packed(dataset)):
            plan.packed_receipt(dataset).unlink(missing_ok=True)
