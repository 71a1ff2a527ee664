"""How long the rest of a study's training will take."""

import math
import statistics
from collections import defaultdict

from divnorm.results.plan import Plan
from divnorm.results.record import FINISHED, Record, read_record
from divnorm.results.run import Run
from divnorm.spec.recipe import Recipe
from divnorm.workflow.costs import dataset_size

WARM_UP_STEPS, TIMED_STEPS = 2, 3


def hours_left(plan: Plan, unfinished: list[Run], *, time_steps: bool) -> list[str]:
    """A line for each data set, which says where its figure comes from. Half-finished runs count in full."""
    lines = []
    for dataset in plan.datasets:
        if runs := [run for run in unfinished if run.dataset == dataset]:
            estimate = _from_timed_steps(plan, runs) if time_steps else _from_finished_runs(plan, runs)
            lines.append(f"{dataset}: {estimate}")
    return lines or ["None."]


def _from_finished_runs(plan: Plan, runs: list[Run]) -> str:
    folders = (plan.study.results_dir / "runs" / runs[0].dataset).glob(f"*/seed*/{FINISHED}")
    alike = [
        record for path in folders if _is_alike(record := read_record(path.parent), runs[0].recipe, plan.study.device)
    ]
    if not alike:
        return "unknown. No run of this size has finished; try --time-steps on a machine like the nodes."
    newest = max(alike, key=lambda record: record.finished).hardware
    alike = [record for record in alike if record.hardware == newest]
    per_epoch = defaultdict(list)
    for record in alike:
        per_epoch[record.settings.network.norms].append(record.seconds / record.epochs_completed)
    of_any_model = [seconds for each in per_epoch.values() for seconds in each]
    total = sum(
        run.recipe.epochs * statistics.median(per_epoch.get(run.recipe.network.norms, of_any_model)) for run in runs
    )
    return f"{_hours(total, newest['device'])}, from {len(alike)} finished runs on {newest['name']}"


def _is_alike(record: Record, recipe: Recipe, device: str) -> bool:
    theirs, ours = (
        (each.data, each.network.width, each.batch_size, each.precision) for each in (record.settings, recipe)
    )
    return theirs == ours and record.epochs_completed > 0 and device in ("auto", record.hardware["device"])


def _from_timed_steps(plan: Plan, runs: list[Run]) -> str:
    from divnorm.bench import tasks, timing
    from divnorm.networks import hardware

    threads = plan.study.threads_for(runs[0].dataset)
    device = hardware.set_up(plan.study.device, threads)
    machine = tasks.Machine(device.type, threads)
    per_step: dict[str, float] = {}
    total = 0.0
    for run in runs:
        if run.model not in per_step:
            precision = hardware.choose_precision(run.recipe.precision, device)
            step = tasks.step(machine, run.recipe, precision, plan.study.divisive_path)
            timing.seconds_of(step, WARM_UP_STEPS)
            per_step[run.model] = timing.seconds_of(step, TIMED_STEPS * (10 if device.type == "cuda" else 1))
        total += (
            per_step[run.model]
            * run.recipe.epochs
            * math.ceil(dataset_size(run.recipe.data)[1] / run.recipe.batch_size)
        )
    name = hardware.describe(device)["name"]
    return f"{_hours(total, device.type)}, from timed steps on {name}, without loading and validation"


def _hours(seconds: float, device: str) -> str:
    return (
        f"{seconds / 3600:,.{1 if seconds > 3600 else 3}f} {'GPU-hours' if device == 'cuda' else 'hours of CPU jobs'}"
    )
