"""`divnorm status`: how far each run has come."""

import csv
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from rich.console import Console
from rich.table import Table

from divnorm.results.plan import Plan
from divnorm.results.record import HISTORY, LOCK, is_finished, read_record, read_start
from divnorm.results.run import Run

ENDED_SILENTLY = (
    "it ended without a word: killed, out of memory or out of time. Slurm's logs are in .snakemake/slurm_logs."
)


class Progress(NamedTuple):
    state: str
    epoch: int = 0
    accuracy: float | None = None
    cause: str | None = None


def show(plan: Plan, console: Console) -> None:
    progress = {run.id: progress_of(run, plan.training_log(run.id)) for run in plan.runs.values()}
    table = Table("Run", "State", "Epoch", "Validation (%)", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    table.columns[2].justify = table.columns[3].justify = "right"
    for run, (state, epoch, accuracy, _) in zip(plan.runs.values(), progress.values(), strict=True):
        table.add_row(run.id, state, f"{epoch}/{run.recipe.epochs}", "" if accuracy is None else f"{accuracy:.2f}")
    console.print(table)
    counts = Counter(each.state for each in progress.values())
    synthetic = " The data are SYNTHETIC." if any(spec.dataset.generated for spec in plan.datasets.values()) else ""
    console.print(f"\n{', '.join(f'{count} {state}' for state, count in counts.items())}.{synthetic}")
    for run_id, each in progress.items():
        if each.cause:
            console.print(f"\n{run_id}: {each.cause}\n  log: {plan.training_log(run_id)}")
    if unused := unused_runs(plan):
        console.print(f"\nRuns that no study's runs.csv lists ({len(unused)}):", *unused, sep="\n  ")


def progress_of(run: Run, log: Path) -> Progress:
    if is_finished(run.folder):
        record = read_record(run.folder)
        return Progress(record.status.replace("_", " "), record.epochs_completed, record.validation_accuracy)
    epoch, accuracy = _last_epoch(run.folder / HISTORY)
    if _is_locked(run.folder / LOCK):
        return Progress("running", epoch, accuracy)
    text = log.read_text(errors="replace") if log.exists() else ""
    # A requeued job adds to the log, so only what follows the last start counts.
    endings = re.findall(r"^\S+ \S+ (Error|Interrupted): (.*)", text.rpartition(run.label + ": ")[2], re.MULTILINE)
    if endings and endings[-1][0] == "Interrupted":
        return Progress("interrupted", epoch, accuracy)
    if endings or text:
        return Progress("failed", epoch, accuracy, endings[-1][1] if endings else ENDED_SILENTLY)
    return Progress("interrupted" if read_start(run.folder) else "not started", epoch, accuracy)


def unused_runs(plan: Plan) -> list[Path]:
    results = plan.study.results_dir
    used = {run.folder for run in plan.runs.values()}
    for listing in set(results.glob("*/runs.csv")) - {plan.folder / "runs.csv"}:
        used |= {results / row.get("folder", "") for row in csv.DictReader(listing.read_text().splitlines())}
    return sorted(folder for folder in results.glob("runs/*/*/seed*") if folder not in used and read_start(folder))


def _last_epoch(history: Path) -> tuple[int, float | None]:
    with suppress(FileNotFoundError):
        *_, last = csv.DictReader(history.read_text().splitlines())
        return int(last["epoch"]), float(last["validation_accuracy"]) if last["validation_accuracy"] else None
    return 0, None


def _is_locked(path: Path) -> bool:
    try:
        if path.exists():
            with FileLock(path, blocking=False):
                pass
    except Timeout:
        return True
    except PermissionError:
        pass  # someone else's results
    return False
