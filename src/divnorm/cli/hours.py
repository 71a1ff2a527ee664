"""How long the rest of a study's training will take."""

import csv
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from divnorm.errors import UserError
from divnorm.files import Damaged
from divnorm.results.plan import Plan, Run
from divnorm.results.record import HISTORY, Record, Start, read_start
from divnorm.spec.datasets import DataSpec
from divnorm.spec.recipe import Recipe
from divnorm.workflow.costs import dataset_size
from divnorm.workflow.groups import threads_of
from divnorm.workflow.machine import uses_gpu

WARM_UP_STEPS, TIMED_STEPS = 2, 3  # ten times as many on a GPU


class Epochs(NamedTuple):
    """Those that an unfinished run has behind it."""

    done: int = 0
    accuracy: float | None = None
    seconds_each: float | None = None


def epochs_so_far(run: Run) -> Epochs:
    path = run.folder / HISTORY
    try:
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        if not (done := int(rows[-1]["epoch"])):
            return Epochs()
        seconds = statistics.median(float(row["seconds"]) for row in rows[1:])
        return Epochs(done, float(rows[-1]["validation_accuracy"]), seconds)
    except FileNotFoundError:
        return Epochs()
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise Damaged(f"{path} is damaged. Training writes it again after its next epoch.") from error


def hours_left(plan: Plan, unfinished: list[Run], *, time_steps: bool = False) -> list[str]:
    """A line for each data set and size of network, if that has been timed. It says where."""
    lines = []
    for dataset in plan.datasets:
        by_size = defaultdict(list)
        for run in unfinished:
            if run.dataset == dataset and run.recipe.epochs:
                by_size[_size_of(run.recipe)].append(run)
        for (_, network, width, batch_size, precision), runs in by_size.items():
            size = f", {network} at width {width:g} in batches of {batch_size}, {precision}" * (len(by_size) > 1)
            estimate = from_timed_steps(plan, runs) if time_steps else _from_earlier_epochs(plan, runs)
            lines += [f"{dataset}{size}: {estimate}"] if estimate else []
    return lines


def from_timed_steps(plan: Plan, runs: list[Run], loaded_per_second: float | None = None) -> str:
    """For runs on one data set. Beside a GPU the loader works during the steps; on a CPU, between them."""
    from divnorm import hardware
    from divnorm.bench import tasks, timing

    if not (runs := [run for run in runs if run.recipe.epochs]):
        return "none, since pretrained models and lesions are not trained"
    threads = threads_of(plan, runs[0], uses_gpu(plan.study))
    device = hardware.set_up(plan.study.device, threads)
    machine, more = tasks.Machine(device.type, threads), 10 if device.type == "cuda" else 1
    per_image: dict[str, float] = {}
    for run in runs:
        if run.model not in per_image:
            precision = hardware.choose_precision(run.recipe.precision, device)
            step = tasks.step(
                machine, run.recipe, precision, plan.study.divisive_path, cuda_graph=plan.study.cuda_graph
            )
            timing.seconds_of(step, WARM_UP_STEPS * more)
            parts = (
                timing.seconds_of(step, TIMED_STEPS * more) / run.recipe.batch_size,
                1 / (loaded_per_second or math.inf),
            )
            per_image[run.model] = max(parts) if device.type == "cuda" else sum(parts)
    total = sum(per_image[run.model] * _epochs_left(run) * dataset_size(plan.study, run.recipe.data)[1] for run in runs)
    return (
        f"{_hours(total, device.type)}, from timed steps on {hardware.describe(device)['name']}: "
        f"{1 / max(per_image.values()):,.0f} to {1 / min(per_image.values()):,.0f} images a second, "
        f"without {'' if loaded_per_second else 'loading and '}validation"
    )


def _from_earlier_epochs(plan: Plan, runs: list[Run]) -> str | None:
    alike = list(_alike(plan, runs))
    if not alike:
        return None
    newest = max((start for start, _ in alike), key=lambda start: start.started).hardware
    alike = [(start, seconds) for start, seconds in alike if start.hardware == newest]
    per_epoch = defaultdict(list)
    for start, seconds in alike:
        per_epoch[start.settings.network.norms].append(seconds)
    of_any_model = [seconds for _, seconds in alike]
    total = sum(
        _epochs_left(run) * statistics.median(per_epoch.get(run.recipe.network.norms, of_any_model)) for run in runs
    )
    finished = sum(isinstance(start, Record) for start, _ in alike)
    begun = f" and {len(alike) - finished} unfinished" if finished < len(alike) else ""
    return f"{_hours(total, newest['device'])}, from {finished} finished{begun} runs on {newest['name']}"


def _alike(plan: Plan, runs: list[Run]) -> Iterator[tuple[Start, float]]:
    """Each run of this size whose files are whole, with its seconds an epoch."""
    own = {run.folder: run for run in runs}
    for folder in (plan.study.results_dir / "runs" / runs[0].dataset).glob("*/seed*"):
        with suppress(UserError, OSError):
            if (start := read_start(folder)) and _is_alike(start, runs[0].recipe, plan.study.device):
                if isinstance(start, Record) and start.epochs_completed:
                    yield start, start.seconds / start.epochs_completed
                elif folder in own and (seconds := epochs_so_far(own[folder]).seconds_each):
                    yield start, seconds


def _size_of(recipe: Recipe) -> tuple[DataSpec, str, float, int, str]:
    return recipe.data, recipe.network.network, recipe.network.width, recipe.batch_size, recipe.precision


def _is_alike(start: Start, recipe: Recipe, device: str) -> bool:
    theirs, ours = _size_of(start.settings), _size_of(recipe)
    return (
        theirs == ours and {"device", "name"} <= start.hardware.keys() and device in ("auto", start.hardware["device"])
    )


def _epochs_left(run: Run) -> int:
    with suppress(UserError, OSError):
        return run.recipe.epochs - epochs_so_far(run).done
    return run.recipe.epochs


def _hours(seconds: float, device: str) -> str:
    return (
        f"{seconds / 3600:,.{1 if seconds > 3600 else 3}f} {'GPU-hours' if device == 'cuda' else 'hours of CPU jobs'}"
    )
