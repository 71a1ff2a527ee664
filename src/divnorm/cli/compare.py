"""`divnorm compare`: the models that two studies share, paired by seed."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from rich.console import Console
from rich.table import Table

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.results.comparison import METHOD, Comparison, table_of
from divnorm.results.listing import read_run_list
from divnorm.results.notes import SYNTHETIC
from divnorm.results.plan import Plan
from divnorm.results.record import Record, status_of


class Side(NamedTuple):
    name: str
    runs: dict[tuple[str, str], dict[int, Record]]  # the finished ones, by data set and model, and then by seed


def side_of(study: Plan | Path) -> Side:
    """From a study's settings, or from the folder of its outputs."""
    if isinstance(study, Plan):
        name, groups = study.study.name, study.main_runs.values()
        listed = [(run.dataset, run.model, run.folder) for runs in groups for run in runs]
    else:
        rows = [row for row in read_run_list(study) if row["sweep_only"] == "False"]
        name = study.resolve().name
        listed = [(row["dataset"], row["model"], study.resolve().parent / row["folder"]) for row in rows]
    runs: dict[tuple[str, str], dict[int, Record]] = defaultdict(dict)
    for dataset, model, folder in listed:
        if record := status_of(folder)[1]:
            runs[dataset, model][record.seed] = record
    return Side(name, dict(runs))


def show(first: Side, second: Side, console: Console, csv: Path | None) -> None:
    shared = [key for key, runs in first.runs.items() if runs.keys() & second.runs.get(key, {}).keys()]
    if not shared:
        raise UserError(
            f"{first.name} and {second.name} have no finished run of the same model, data set and seed, so there is "
            "nothing to compare."
        )
    comparisons, notes = [], []
    for key in shared:
        one, other = (next(iter(side.runs[key].values())) for side in (first, second))
        title = one.settings.data.dataset.title
        if len({run.data.fingerprint for side in (first, second) for run in side.runs[key].values()}) > 1:
            raise UserError(f"{first.name} and {second.name} trained {key[1]} on different images of {title}.")
        names = (f"{key[1]} in {side.name}" for side in (first, second))
        comparisons.append(each := Comparison(title, next(names), next(names), first.runs[key], second.runs[key]))
        unlike = one.settings.differences_from(other.settings)
        changes = ", ".join(f"{name} {own} against {others}" for name, (own, others) in unlike.items())
        notes += [f"{key[1]} on {title}: {changes or 'the same settings'}.", *each.caveats()]
    header, *body = table_of(comparisons)
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns[3:]:
        column.justify = "right"
    for cells in body:
        table.add_row(*cells)
    rows = pd.DataFrame([each.row() for each in comparisons])
    if alone := sorted({f"{model} on {dataset}" for dataset, model in {*first.runs, *second.runs} - set(shared)}):
        notes.append(f"Not compared, since no seed is finished in both studies: {', '.join(alone)}.")
    console.print(table)
    console.print("", *([SYNTHETIC] if rows.synthetic.any() else []), METHOD, *notes, sep="\n")
    if csv:
        write_text(csv, rows.to_csv(index=False))
