"""runs.csv: each run of the study and how it ended."""

from collections import Counter
from typing import Any

from divnorm.files import write_rows
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished, read_record, read_start
from divnorm.results.run import Run


def write_run_list(plan: Plan) -> str:
    """Returns the number of runs in each state, as a sentence."""
    main = {run.id for runs in (*plan.main_runs.values(), *plan.control_runs.values()) for run in runs}
    rows: list[dict[str, Any]] = [_row(run) | {"sweep_only": run.id not in main} for run in plan.runs.values()]
    if rows:
        write_rows(plan.folder / "runs.csv", rows)
    counts = Counter(row["status"].replace("_", " ") for row in rows)
    return f"Runs: {', '.join(f'{count} {status}' for status, count in counts.items())}. See {plan.folder}/runs.csv."


def _row(run: Run) -> dict[str, Any]:
    record = read_record(run.folder) if is_finished(run.folder) else None
    return {
        "dataset": run.dataset,
        "synthetic": run.recipe.data.dataset.generated,
        "model": run.model,
        "seed": run.seed,
        "folder": f"runs/{run.id}",
        "status": record.status if record else "unfinished" if read_start(run.folder) else "not_started",
        "accuracy": record and record.validation_accuracy,
    }
