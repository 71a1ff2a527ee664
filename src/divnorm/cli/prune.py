"""`divnorm prune`: the runs and packed data sets that none of the named studies needs."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from divnorm.errors import UserError
from divnorm.results.listing import RUNS, read_run_list
from divnorm.results.manifest import MANIFEST
from divnorm.results.plan import Plan
from divnorm.results.record import FINISHED, LOCK, STARTED


class Unneeded(NamedTuple):
    folder: Path
    lock: Path
    listed_by: list[str]  # the studies whose last start used it

    @property
    def size(self) -> int:
        return sum(path.lstat().st_size for path in _files(self.folder))


def prune(plans: Sequence[Plan], console: Console, *, named: bool, delete: bool, force: bool) -> None:
    """If the studies were not `named`, all that have outputs count."""
    if delete and not named:
        raise UserError("Name the studies to keep, as in `divnorm prune paper mine.yaml --delete`.")
    if len({(plan.study.results_dir.resolve(), plan.study.data_dir.resolve()) for plan in plans}) > 1:
        raise UserError("These studies differ in results_dir or data_dir. Prune each pair of folders by itself.")
    found = [each for each in unneeded(plans) if named or not each.listed_by]
    if not found:
        console.print("Everything is needed.")
        return
    table, sizes = Table("Not needed", "Size", "Listed by", box=None, pad_edge=False), [each.size for each in found]
    table.columns[0].overflow, table.columns[1].justify = "fold", "right"
    for each, size in zip(found, sizes, strict=True):
        table.add_row(str(each.folder), decimal(size), ", ".join(each.listed_by))
    console.print(table)
    others = sorted({study for each in found for study in each.listed_by})
    if not delete:
        how = "Add --delete to do so." if named else "To do so, name the studies to keep, and add --delete."
        console.print(f"\nDeleting these would free {decimal(sum(sizes))}. Nothing was deleted. {how}")
    elif others and not force:
        raise UserError(
            f"Nothing was deleted: the {RUNS} of {', '.join(others)} lists some of these. "
            "Name the studies that need them, or add --force."
        )
    else:
        freed = sum(size for each, size in zip(found, sizes, strict=True) if _deleted(each, console))
        console.print(f"\nFreed {decimal(freed)}.")


def unneeded(plans: Sequence[Plan]) -> list[Unneeded]:
    results, data = plans[0].study.results_dir, plans[0].study.data_dir
    needed = {run.folder.resolve() for plan in plans for run in plan.runs.values()}
    needed |= {plan.packed(dataset).resolve() for plan in plans for dataset in plan.datasets}
    users: dict[Path | str, set[str]] = defaultdict(set)  # by a run's folder, or a data set's name
    for study in {path.parent for path in results.glob(f"*/{RUNS}")}:
        for row in read_run_list(study):
            # Also of a named study, which may have been started with more seeds or models than its file has.
            users[(results / row["folder"]).resolve()].add(study.name)
            users[row["dataset"]] |= {study.name} - {plan.study.name for plan in plans}
    runs = sorted({path.parent for name in (FINISHED, STARTED) for path in results.glob(f"runs/*/*/seed*/{name}")})
    found = [Unneeded(run, run / LOCK, sorted(users[run.resolve()])) for run in runs]
    for packed in sorted(path.parent for path in data.glob(f"[!.]*-{'?' * 10}/{MANIFEST}")):
        lock = packed.with_name(f".{packed.name}.lock")
        found.append(Unneeded(packed, lock, sorted(users[packed.name.rpartition("-")[0]])))
    return [each for each in found if each.folder.resolve() not in needed]


def _deleted(each: Unneeded, console: Console) -> bool:
    """It is renamed first, so that a deletion that is cut short leaves nothing that looks damaged."""
    aside = each.folder.with_name(f".{each.folder.name}.pruned")
    try:
        with FileLock(each.lock, blocking=False):
            shutil.rmtree(aside, ignore_errors=True)
            each.folder.rename(aside)
    except Timeout:
        console.print(f"Kept {each.folder}: a job is writing it.")
        return False
    if aside.is_symlink():  # what it leads to may be someone else's
        aside.unlink()
    else:
        shutil.rmtree(aside)
    if each.lock.parent == each.folder:
        with suppress(OSError):
            each.folder.parent.rmdir()  # if no other seed is left
    return True


def _files(folder: Path) -> list[Path]:
    return [] if folder.is_symlink() else [Path(root, name) for root, _, names in os.walk(folder) for name in names]
