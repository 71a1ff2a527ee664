"""What a user should know before the workflow starts."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from divnorm.results.manifest import MANIFEST, read_manifest
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished, read_record, read_start, weights_name
from divnorm.results.run import Run
from divnorm.spec.fields import PARTS
from divnorm.workflow import left_out
from divnorm.workflow.code_hash import own_code_hash


def notices(plan: Plan) -> Iterator[str]:
    generated = any(spec.dataset.generated for spec in plan.datasets.values())
    yield f"Study: {plan.study.name}{' (SYNTHETIC data)' if generated else ''}. Outputs go to {plan.outputs}/."
    # Snakemake's own list of jobs shows only receipts.
    if waiting := [run for run in plan.runs.values() if not is_finished(run.folder)]:
        yield f"Runs not finished: {len(waiting)} of {len(plan.runs)}, such as {waiting[0].folder}."
    for part in PARTS:
        if not plan.study.dataset_in(part):
            yield f"datasets.{part} is left out, and so are the tables and figures of it."
    if old := left_out.outputs(plan):
        yield (
            f"{len(old)} files, such as {old[0]}, are from before their data set was left out, and are not current. "
            f"They are moved to {plan.outputs / left_out.FOLDER}/ when a job starts."
        )
    yield from _other_sources(plan)
    yield from _unusual_data(plan)
    yield from _edited_norms(plan)
    yield from _changed_settings(plan)
    yield from _epochs_not_kept(plan)


def _other_sources(plan: Plan) -> Iterator[str]:
    for dataset in plan.datasets:
        manifest, source = read_manifest(plan.packed(dataset)), plan.source(dataset)
        if manifest and source and os.path.realpath(source) != manifest.source:
            yield (
                f"Using the {dataset} that was packed from {manifest.source}, not reading {source}. "
                f"If that holds other images, delete {plan.packed(dataset)}."
            )
        elif source and not manifest and not source.exists():
            yield f"sources.{dataset}: {source} is not there, so finished runs are not compared with it."


def _unusual_data(plan: Plan) -> Iterator[str]:
    for name, spec in plan.datasets.items():
        if not (manifest := read_manifest(plan.packed(name))):
            continue
        size = len(manifest.classes), manifest.splits["train"].images, manifest.splits["validation"].images
        if spec.dataset.full_size not in (None, size):
            yield f"The packed {name} has {size} classes, training and validation images, not {spec.dataset.full_size}."
        if skipped := sum(len(split.skipped) for split in manifest.splits.values()):
            yield f"Unreadable images left out of {name}: {skipped}. {plan.packed(name) / MANIFEST} names them."


def _edited_norms(plan: Plan) -> Iterator[str]:
    edited = {
        run.folder.parent
        for run in plan.runs.values()
        if (code := own_code_hash(run.recipe.network.imported))
        and (start := read_start(run.folder))
        and start.layer_code not in (None, code)
    }
    for folder in sorted(edited):
        yield (
            f"Warning: the code of your normalization or network has changed since {folder} was trained. Its runs "
            "and their measurements show the old code. If the new one computes something else, they cannot be "
            "measured again; move that folder away to train with it."
        )


def _changed_settings(plan: Plan) -> Iterator[str]:
    for dataset, runs in plan.main_runs.items():
        folders_by_change = defaultdict(list)
        first = plan.study.seeds_in(plan.study.part_of(dataset))[0]
        for run in runs:
            if (
                run.seed == first
                and not run.varied
                and not read_start(run.folder)
                and (change := _smallest_change(run))
            ):
                folders_by_change[change].append(run.folder.parent.name)
        for change, folders in folders_by_change.items():
            yield (
                f"Settings differ from the earlier runs on {dataset} ({change}). Those are kept; "
                f"training goes into new folders: {', '.join(folders)}."
            )


def _smallest_change(run: Run) -> str | None:
    new = _flat(run.recipe.model_dump(mode="json"))
    changes: list[list[str]] = []
    for folder in sorted(run.folder.parents[1].glob(f"{run.model}-{'?' * len(run.recipe.key)}/seed{run.seed}")):
        if start := read_start(folder):
            old = _flat(start.settings.model_dump(mode="json"))
            # The schedule's drops are cut off at the last epoch, so that is no change of its own.
            if old["drop_every"] == old["epochs"] and new["drop_every"] == new["epochs"]:
                old["drop_every"] = new["drop_every"]
            changes.append([_change(name, old[name], new[name]) for name in new if old[name] != new[name]])
    changes.sort(key=len)
    return ", ".join(changes[0]) if changes else None


def _change(name: str, old: Any, new: Any) -> str:
    return "initial divisive values" if name == "divisive" else f"{name}: {old} -> {new}"


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    data = {f"data.{name}": value for name, value in settings.pop("data").items()}
    return {**data, **settings.pop("network"), **settings}


def _epochs_not_kept(plan: Plan) -> Iterator[str]:
    lacking = [
        run
        for run in plan.runs.values()
        if is_finished(run.folder)
        and any(
            epoch < run.recipe.epochs and not (run.folder / weights_name(epoch)).exists()
            for epoch in plan.study.keep_epochs
        )
        and read_record(run.folder).status != "diverged"
    ]
    if lacking:
        yield (
            f"keep_epochs: {len(lacking)} finished runs, such as {lacking[0].id}, did not keep all of those epochs. "
            "They are not trained again; move a run's folder away if you want that."
        )
