"""`divnorm prune`: the runs and packed data sets that none of the named studies needs.

It deletes only a folder that divnorm's own record vouches for, that holds nothing else, and that lies behind no link.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from pydantic import ValidationError
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from divnorm.errors import UserError
from divnorm.results.leftovers import WHILE_UNFINISHED
from divnorm.results.listing import RUNS, read_run_list
from divnorm.results.manifest import MANIFEST, Manifest, read_manifest
from divnorm.results.plan import Plan
from divnorm.results.record import LOCK, MEASUREMENTS, Start, check_place, read_start
from divnorm.results.users import runs_ever_used_by, studies_that_use
from divnorm.spec.datasets import DATASETS
from divnorm.workflow.code_hash import own_code_hash
from divnorm.workflow.layer_check import has_todays_layers

# All that training and measuring write into a run's folder.
_OF_A_RUN = re.compile(
    rf"{WHILE_UNFINISHED.pattern}|\.lock|(run|receipt)\.json|(history|predictions)\.csv|(model|epoch\d+)\.safetensors"
    rf"|{MEASUREMENTS}/\.?\w+-[0-9a-f]{{10}}(_epoch\d+)?(\.csv|(\.steps)?\.json)|{MEASUREMENTS}/\..+\.[0-9a-f]{{8}}\.tmp"
)


class Unneeded(NamedTuple):
    folder: Path
    lock: Path
    needs_force: list[str]  # why: the studies that have used it, or that it cannot be made again
    foreign: list[Path]  # the files in it that divnorm did not write

    @property
    def size(self) -> int:
        return sum((self.folder / name).lstat().st_size for name in _files(self.folder))


def prune(plans: Sequence[Plan], console: Console, *, named: bool, delete: bool, force: bool) -> None:
    """If the studies were not `named`, all that have outputs count."""
    if delete and not named:
        raise UserError("Name the studies to keep, as in `divnorm prune paper mine.yaml --delete`.")
    if len({(plan.study.results_dir.resolve(), plan.study.data_dir.resolve()) for plan in plans}) > 1:
        raise UserError("These studies differ in results_dir or data_dir. Name only studies that share both folders.")
    every = [*_unneeded_runs(plans, named), *_unneeded_data(plans, named)]
    for each in (each for each in every if each.foreign):
        console.print(f"Kept {each.folder}: it holds {each.foreign[0]}, which divnorm did not write.")
    if not (found := [each for each in every if not each.foreign]):
        console.print("There is nothing to prune.")
        return
    table = Table("Not needed", "Size", "Why it needs --force", box=None, pad_edge=False)
    table.columns[0].overflow, table.columns[1].justify = "fold", "right"
    sizes = [each.size for each in found]
    for each, size in zip(found, sizes, strict=True):
        table.add_row(str(each.folder), decimal(size), "; ".join(each.needs_force))
    console.print(table)
    guarded = next((each for each in found if each.needs_force), None)
    if not delete:
        how = "Add --delete to do so." if named else "To do so, name the studies to keep, and add --delete."
        console.print(f"\nDeleting these would free {decimal(sum(sizes))}. Nothing was deleted. {how}")
    elif guarded and not force:
        raise UserError(
            f"Nothing was deleted, because of {guarded.folder} ({guarded.needs_force[0]}). "
            "Name every study that you want to keep, or add --force."
        )
    else:
        freed = sum(size for each, size in zip(found, sizes, strict=True) if _deleted(each, console))
        console.print(f"\nFreed {decimal(freed)}.")


def _unneeded_runs(plans: Sequence[Plan], named: bool) -> Iterator[Unneeded]:
    results, kept = plans[0].study.results_dir, {plan.study.name for plan in plans}
    needed = {_identity(run.id) for plan in plans for run in plan.runs.values()}
    linked = {folder.resolve() for folder in results.glob("runs/*/*/seed*") if _is_behind_a_link(folder, results)}
    users = defaultdict(set)
    for study in {path.parent for path in results.glob(f"*/{RUNS}")}:
        # A named study needs what its file says, and perhaps the further seeds or models of its last start.
        used = [row["folder"] for row in read_run_list(study)] if study.name in kept else runs_ever_used_by(study)
        for run in used:
            users[_identity(run)].add(study.name)
    for folder in sorted(results.glob("runs/*/*/seed*")):
        identity = _identity(folder.as_posix())
        if identity in needed or (users[identity] and not named) or folder.resolve() in linked:
            continue
        if start := _own_start(folder):
            reasons = [f"the study {name} has used it" for name in sorted(users[identity])]
            foreign = [name for name in _files(folder) if not _OF_A_RUN.fullmatch(name.as_posix())]
            yield Unneeded(folder, folder / LOCK, [*reasons, *_why_not_trainable(start, plans[0])], foreign)


def _identity(run_folder: str) -> str:
    """The recipe's key and the seed. One run may lie under several names, of which only one has its weights."""
    return run_folder.rpartition("-")[2]


def _own_start(folder: Path) -> Start | None:
    with suppress(UserError):
        if start := read_start(folder):
            check_place(folder, start)
            return start
    return None


def _why_not_trainable(start: Start, plan: Plan) -> Iterator[str]:
    codes = None, own_code_hash(start.settings.imported)
    if start.layer_code not in codes or not has_todays_layers(start):
        yield "the code of its layers has changed"
    data = start.settings.data
    manifest = _own_manifest(data.folder(plan.study.data_dir))
    source = plan.source(data.name)
    can_be_packed = source.exists() if source else bool(plan.download(data.name))
    has_images = manifest.fingerprint == start.data.fingerprint if manifest else can_be_packed
    if not (has_images or data.dataset.generated):
        yield "its images are not here"


def _unneeded_data(plans: Sequence[Plan], named: bool) -> Iterator[Unneeded]:
    results, data = plans[0].study.results_dir, plans[0].study.data_dir
    needed = {plan.packed(dataset).resolve() for plan in plans for dataset in plan.datasets}
    sources = [source.resolve() for plan in plans for name in plan.datasets if (source := plan.source(name))]
    for packed in sorted(data.glob("[!.]*")):
        manifest, place = _own_manifest(packed), packed.resolve()
        if (
            not manifest
            or packed.is_symlink()
            or place in needed
            or any(each.is_relative_to(place) for each in sources)
        ):
            continue
        users = studies_that_use(packed) | {
            listing.parent.resolve()
            for listing in results.glob(f"*/{RUNS}")
            if any(row["dataset"] == manifest.name for row in read_run_list(listing.parent))
        }
        users -= {plan.folder.resolve() for plan in plans}
        reasons = [f"the study in {folder} has used it" for folder in sorted(users)]
        is_generated = manifest.name in DATASETS and DATASETS[manifest.name].generated
        if not is_generated and not (manifest.source and Path(manifest.source).exists()):
            reasons.append("its source is gone")
        if named or not users:
            foreign = [name for name in _files(packed) if name.as_posix() not in (MANIFEST, *manifest.files())]
            yield Unneeded(packed, packed.with_name(f".{packed.name}.lock"), reasons, foreign)


def _own_manifest(folder: Path) -> Manifest | None:
    with suppress(UserError, ValidationError, OSError):
        if (manifest := read_manifest(folder)) and re.fullmatch(
            rf"{re.escape(manifest.name)}-[0-9a-f]{{10}}", folder.name
        ):
            return manifest
    return None


def _is_behind_a_link(folder: Path, results: Path) -> bool:
    return folder.resolve() != results.resolve() / folder.relative_to(results)


def _deleted(each: Unneeded, console: Console) -> bool:
    """It is renamed first, so that a deletion that is cut short leaves nothing that looks damaged."""
    aside = each.folder.with_name(f".{each.folder.name}.{os.getpid()}.pruned")
    try:
        with FileLock(each.lock, blocking=False):
            each.folder.rename(aside)
    except Timeout:
        console.print(f"Kept {each.folder}: a job is writing it.")
        return False
    shutil.rmtree(aside)
    if each.lock.parent == each.folder:
        with suppress(OSError):
            each.folder.parent.rmdir()  # if no other seed is left
    return True


def _files(folder: Path) -> list[Path]:
    """From the folder. A link counts as a file, and is not followed."""
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
