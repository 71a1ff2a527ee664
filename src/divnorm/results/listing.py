"""runs.csv and study.json: the runs of a study and the files of its measurements, as of its last start."""

import csv
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.files import Damaged, read_versioned, write_json, write_rows
from divnorm.results.plan import Plan, Run
from divnorm.results.record import status_of
from divnorm.spec.vary import value_as_text

FORMAT_VERSION = 1
RUNS, STUDY = "runs.csv", "study.json"


def write_run_list(plan: Plan) -> str:
    """Returns the number of runs in each state, as a sentence."""
    main = [run for runs in plan.main_runs.values() for run in runs]
    shared = {run.id for run in main}
    rows = [_row(run, False) for run in main] + [_row(run, True) for run in plan.runs.values() if run.id not in shared]
    if rows:
        write_rows(plan.folder / RUNS, rows)
    counts = Counter({row["folder"]: row["status"].replace("_", " ") for row in rows}.values())
    return f"Runs: {', '.join(f'{count} {status}' for status, count in counts.items())}. See {plan.folder}/{RUNS}."


def read_run_list(folder: Path) -> list[dict[str, str]]:
    with suppress(ValueError, KeyError, csv.Error):
        rows = list(csv.DictReader((folder / RUNS).read_text(encoding="utf-8-sig").splitlines()))
        if rows and all(row["folder"] and row["sweep_only"] for row in rows):
            return rows
    raise Damaged(f"{folder / RUNS} is damaged. Run that study's workflow to write it again.")


def group_of(dataset: str, pretrained: bool) -> str:
    """The runs of a group have the same measurement files."""
    return f"{dataset}/pretrained" if pretrained else dataset


def write_measurement_list(plan: Plan, by_group: Mapping[str, Mapping[str, Mapping[str, str]]]) -> None:
    """Each measurement has a `file`, and the hash of its `code`."""
    content = {"keep_epochs": sorted(set(plan.study.keep_epochs)), "measurements": by_group}
    content["same_layer_code"] = plan.study.same_layer_code
    write_json(plan.folder / STUDY, {"format_version": FORMAT_VERSION, **content})


def read_measurement_list(folder: Path) -> dict[str, Any]:
    if not (folder / STUDY).exists():
        raise UserError(f"{folder} has no {STUDY}. Run any job of that study's workflow, which writes it.")
    return {"same_layer_code": []} | read_versioned(folder / STUDY, FORMAT_VERSION)


def _row(run: Run, sweep_only: bool) -> dict[str, Any]:
    status, record = status_of(run.folder)
    return {
        "dataset": run.dataset,
        "synthetic": run.recipe.data.dataset.generated,
        "model": run.model,
        "seed": run.seed,
        "folder": f"runs/{run.id}",
        "status": status,
        "accuracy": record and record.validation_accuracy,
        "sweep_only": sweep_only,
        **{name: value_as_text(value) for name, value in run.varied.items()},
    }
