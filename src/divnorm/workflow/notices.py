"""What a user should know before the workflow starts. Whatever could make a number wrong is refused in preflight.py."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from divnorm.results.manifest import MANIFEST, read_manifest
from divnorm.results.output import read_output_record, record_path
from divnorm.results.plan import Plan, Run
from divnorm.results.record import is_finished, read_start, weights_name
from divnorm.spec.datasets import size_in_words
from divnorm.spec.fields import PARTS
from divnorm.workflow.freshness import sources_to_compare

LEFT_OUT = "left-out"


def heading(plan: Plan) -> str:
    generated = any(spec.dataset.generated for spec in plan.datasets.values())
    return f"Study: {plan.study.name}{' (SYNTHETIC data)' if generated else ''}. Outputs go to {plan.outputs}/."


def about(plan: Plan) -> Iterator[str]:
    # Snakemake's own list of jobs shows only receipts.
    if waiting := [run for run in plan.runs.values() if not is_finished(run.folder)]:
        yield f"Runs not finished: {len(waiting)} of {len(plan.runs)}, such as {waiting[0].folder}."
    for part in PARTS:
        if not plan.study.dataset_in(part):
            yield f"datasets.{part} is left out, and so are its tables and figures."
    if old := _outputs_of_left_out_data(plan):
        yield (
            f"{len(old)} files, such as {old[0]}, belong to a data set that the study now leaves out, and are not "
            f"current. They are moved to {plan.outputs / LEFT_OUT}/ when a job starts."
        )
    yield from _about_data(plan)
    yield from _changed_settings(plan)
    yield from _epochs_not_kept(plan)


def set_aside_left_out(plan: Plan) -> None:
    files = _outputs_of_left_out_data(plan)
    for file in [*files, *set(map(record_path, files))]:
        target = plan.outputs / LEFT_OUT / file.relative_to(plan.outputs)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)


def _outputs_of_left_out_data(plan: Plan) -> list[Path]:
    """No rule would touch them, so they would pass for current."""
    parts = [part for part in (*PARTS, *plan.study.datasets.own) if not plan.study.dataset_in(part)]
    folders = ("tables", "figures", "measurements", "comparisons") if parts else ()
    files = sorted(file for folder in folders for file in (plan.outputs / folder).rglob("[!.]*.*"))

    def is_left_out(file: Path) -> bool:
        labels = read_output_record(file).get("params", {}).get("labels", {})
        return labels.get("part") in parts and bool(labels["runs"])

    return list(filter(is_left_out, files))


def _about_data(plan: Plan) -> Iterator[str]:
    for name, spec in plan.datasets.items():
        if (source := plan.source(name)) and not source.exists():
            yield (
                f"sources.{name}: {source} is not there, so divnorm cannot check that the stored images and runs match "
                "it."
            )
        if name in sources_to_compare(plan):
            yield f"sources.{name}: {source} may have changed, so the pack job compares it with the packed images."
        if not (manifest := read_manifest(plan.packed(name))):
            continue
        size = len(manifest.classes), manifest.splits["train"].images, manifest.splits["validation"].images
        if (whole := spec.dataset.full_size) and whole != size:
            yield f"The packed {name} has {size_in_words(size)}. The complete data set has {size_in_words(whole)}."
        if skipped := sum(len(split.skipped) for split in manifest.splits.values()):
            yield f"Unreadable images left out of {name}: {skipped}. {plan.packed(name) / MANIFEST} names them."


def _changed_settings(plan: Plan) -> Iterator[str]:
    for dataset, runs in plan.main_runs.items():
        folders_by_change = defaultdict(list)
        first = plan.study.seeds_in(plan.study.part_of(dataset))[0]
        for run in runs:
            is_new = run.seed == first and not run.varied and not read_start(run.folder)
            if is_new and (change := _smallest_change(run)):
                folders_by_change[change].append(run.folder.parent.name)
        for change, folders in folders_by_change.items():
            yield (
                f"Settings differ from the earlier runs on {dataset} ({change}). The earlier runs are kept, and "
                f"training goes into new folders: {', '.join(folders)}."
            )


def _smallest_change(run: Run) -> str | None:
    changes = []
    for folder in sorted(run.folder.parents[1].glob(f"{run.model}-{'?' * len(run.recipe.key)}/seed{run.seed}")):
        if start := read_start(folder):
            unlike = start.settings.differences_from(run.recipe)
            # The schedule's drops are cut off at the last epoch, so that is no change of its own.
            if unlike.get("drop_every") == unlike.get("epochs"):
                unlike.pop("drop_every", None)
            changes.append([f"{name}: {old} -> {new}" for name, (old, new) in unlike.items()])
    return ", ".join(min(changes, key=lambda each: len(each))) if changes else None


def _epochs_not_kept(plan: Plan) -> Iterator[str]:
    def lacks_one(run: Run) -> bool:
        kept = (epoch for epoch in plan.study.keep_epochs if epoch < run.recipe.epochs)
        # A copy without any weights has lost them since.
        return (run.folder / weights_name()).exists() and not all(
            (run.folder / weights_name(each)).exists() for each in kept
        )

    if lacking := [run for run in plan.runs.values() if is_finished(run.folder) and lacks_one(run)]:
        yield (
            f"keep_epochs: {len(lacking)} finished runs, such as {lacking[0].id}, did not keep the weights of every "
            "listed epoch. To train such a run again, move its folder away."
        )
