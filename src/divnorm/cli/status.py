"""`divnorm status`: how far each run has come."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from rich.console import Console
from rich.table import Table

from divnorm.cli.hours import epochs_so_far, hours_left
from divnorm.errors import UserError
from divnorm.results.listing import RUNS, read_run_list
from divnorm.results.plan import Plan, Run
from divnorm.results.record import LOCK, is_finished, read_start, status_of

ENDED_SILENTLY = (
    "it ended without a word: killed, out of memory or out of time. Slurm's logs are in .snakemake/slurm_logs."
)


class Progress(NamedTuple):
    state: str
    epoch: int = 0
    accuracy: float | None = None
    cause: str | None = None
    seconds_left: float | None = None


def show(plan: Plan, console: Console) -> None:
    progress = {}
    for run in plan.runs.values():
        try:
            progress[run.id] = progress_of(run, plan.training_log(run.id))
        except (UserError, OSError) as error:
            progress[run.id] = Progress("unreadable", cause=str(error))
    table = Table("Run", "State", "Epoch", "Validation (%)", "Time left", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    table.columns[2].justify = table.columns[3].justify = table.columns[4].justify = "right"
    for run, (state, epoch, accuracy, _, left) in zip(plan.runs.values(), progress.values(), strict=True):
        cells = "" if accuracy is None else f"{accuracy:.2f}", "" if left is None else f"{left / 60:,.0f} min"
        table.add_row(run.id + run.model.removeprefix(run.name), state, f"{epoch}/{run.recipe.epochs}", *cells)
    console.print(table)
    counts = Counter(each.state for each in progress.values())
    synthetic = " The data are SYNTHETIC." if any(spec.dataset.generated for spec in plan.datasets.values()) else ""
    console.print(f"\n{', '.join(f'{count} {state}' for state, count in counts.items())}.{synthetic}")
    if unfinished := [run for run in plan.runs.values() if not is_finished(run.folder)]:
        console.print("\nTraining time left, summed over the jobs:", *hours_left(plan, unfinished), sep="\n  ")
    for run_id, each in progress.items():
        if each.cause:
            console.print(f"\n{run_id}: {each.cause}\n  log: {plan.training_log(run_id)}")
    try:
        if unused := unused_runs(plan):
            console.print(f"\nRuns that no study's runs.csv lists ({len(unused)}):", *unused, sep="\n  ")
    except (UserError, OSError) as error:
        console.print(f"\nCannot tell which runs no study uses. {error}")


def progress_of(run: Run, log: Path) -> Progress:
    status, record = status_of(run.folder)
    if record:
        return Progress(status.replace("_", " "), record.epochs_completed, record.validation_accuracy)
    epoch, accuracy, seconds_each = epochs_so_far(run)
    if _is_locked(run.folder / LOCK):
        return Progress("running", epoch, accuracy, None, seconds_each and seconds_each * (run.recipe.epochs - epoch))
    text = log.read_text(errors="replace") if log.exists() else ""
    # A requeued job adds to the log, so only what follows the last start counts.
    endings = re.findall(r"^\S+ \S+ (Error|Interrupted): (.*)", text.rpartition(run.label + ": ")[2], re.MULTILINE)
    if endings and endings[-1][0] == "Interrupted":
        return Progress("interrupted", epoch, accuracy)
    if endings or text:
        return Progress("failed", epoch, accuracy, endings[-1][1] if endings else ENDED_SILENTLY)
    return Progress("interrupted" if status == "unfinished" else "not started", epoch, accuracy)


def unused_runs(plan: Plan) -> list[Path]:
    results = plan.study.results_dir
    used = {run.folder for run in plan.runs.values()}
    for listing in set(results.glob(f"*/{RUNS}")) - {plan.folder / RUNS}:
        used |= {results / row["folder"] for row in read_run_list(listing.parent)}
    return sorted(folder for folder in results.glob("runs/*/*/seed*") if folder not in used and read_start(folder))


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
