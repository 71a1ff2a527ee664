"""How long the rest of a study's training will take."""

import math
import statistics
import time
from collections import defaultdict

from divnorm.train.recipe import Recipe
from divnorm.train.record import FINISHED, Record, read_record
from divnorm.train.run import Run
from divnorm.workflow.costs import dataset_size
from divnorm.workflow.plan import Plan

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
    from divnorm.train import hardware

    device = hardware.set_up(plan.study.device, plan.study.threads)
    hardware.keep_freed_memory()
    per_step: dict[str, float] = {}
    total = 0.0
    for run in runs:
        if run.model not in per_step:
            per_step[run.model] = _step_seconds(run.recipe, str(device))
        total += (
            per_step[run.model]
            * run.recipe.epochs
            * math.ceil(dataset_size(run.recipe.data)[1] / run.recipe.batch_size)
        )
    name = hardware.describe(device)["name"]
    return f"{_hours(total, device.type)}, from timed steps on {name}, without loading and validation"


def _step_seconds(recipe: Recipe, device: str) -> float:
    import torch

    from divnorm.nn.architecture import LAYOUTS
    from divnorm.train import hardware
    from divnorm.train.network import build_network

    where, size = torch.device(device), LAYOUTS[recipe.network.layout].image_size
    precision = hardware.choose_precision(recipe.precision, where)
    hardware.use_precision(precision)
    model = build_network(recipe.network, dataset_size(recipe.data)[0])
    model.to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0, momentum=0.9, fused=True)
    images = torch.randn(recipe.batch_size, size, size, 3, device=where).permute(0, 3, 1, 2)
    for steps in (WARM_UP_STEPS, TIMED_STEPS * (10 if where.type == "cuda" else 1)):
        start = time.perf_counter()
        for _ in range(steps):
            with torch.autocast(where.type, torch.bfloat16, enabled=precision == "bfloat16"):
                loss = model(images).float().logsumexp(dim=1).mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if where.type == "cuda":
            torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def _hours(seconds: float, device: str) -> str:
    return (
        f"{seconds / 3600:,.{1 if seconds > 3600 else 3}f} {'GPU-hours' if device == 'cuda' else 'hours of CPU jobs'}"
    )
