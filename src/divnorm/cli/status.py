"""`divnorm status`: how far each run has come."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from divnorm.cli.hours import epochs_so_far, hours_left
from divnorm.errors import UserError
from divnorm.locks import WAITING, is_locked
from divnorm.results.listing import RUNS, read_run_list
from divnorm.results.plan import Plan, Run
from divnorm.results.record import LOCK, is_finished, read_start, status_of
from divnorm.workflow.slurm_watch import news

ENDED_SILENTLY = (
    "it ended without a message, so it was killed or ran out of memory or time. Slurm's logs are in "
    ".snakemake/slurm_logs."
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
    if lines := news():
        console.print("\nOn Slurm:", *lines, sep="\n  ", markup=False)
    if hours := hours_left(plan, [run for run in plan.runs.values() if not is_finished(run.folder)]):
        console.print("\nTraining time left, summed over the jobs, where an epoch has been timed:", *hours, sep="\n  ")
    for reason, runs in slow_paths(plan).items():
        console.print(f"\nSlow path in {len(runs)} of the runs: {reason}\n  log: {plan.training_log(runs[0].id)}")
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
    text = _since_last_start(run, log)
    if is_locked(run.folder / LOCK):
        waiting = re.search(rf"({WAITING}.*)\n\Z", text)
        seconds_left = seconds_each and seconds_each * (run.recipe.epochs - epoch)
        return Progress("running", epoch, accuracy, waiting[1] if waiting else None, seconds_left)
    endings = re.findall(r"^\S+ \S+ (Error|Interrupted): (.*)", text, re.MULTILINE)
    if endings and endings[-1][0] == "Interrupted":
        return Progress("interrupted", epoch, accuracy)
    if endings or text:
        return Progress("failed", epoch, accuracy, endings[-1][1] if endings else ENDED_SILENTLY)
    return Progress("interrupted" if status == "unfinished" else "not started", epoch, accuracy)


def slow_paths(plan: Plan) -> dict[str, list[Run]]:
    """The runs that fell back, by the reason."""
    found = defaultdict(list)
    for run in plan.runs.values():
        with suppress(OSError):
            text = _since_last_start(run, plan.training_log(run.id))
            for reason in dict.fromkeys(re.findall(r"^\S+ \S+ Slow path: (.*)", text, re.MULTILINE)):
                found[reason].append(run)
    return found


def _since_last_start(run: Run, log: Path) -> str:
    """A requeued job adds to its log."""
    return log.read_text(errors="replace").rpartition(run.label + ": ")[2] if log.exists() else ""


def unused_runs(plan: Plan) -> list[Path]:
    results = plan.study.results_dir
    used = {run.folder for run in plan.runs.values()}
    for listing in set(results.glob(f"*/{RUNS}")) - {plan.folder / RUNS}:
        used |= {results / row["folder"] for row in read_run_list(listing.parent)}
    return sorted(folder for folder in results.glob("runs/*/*/seed*") if folder not in used and read_start(folder))
