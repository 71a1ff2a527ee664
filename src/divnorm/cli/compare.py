"""`divnorm compare`: the models that two studies share, paired by seed."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from rich.console import Console
from rich.table import Table

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.results.comparison import HEADER, METHOD, Comparison
from divnorm.results.listing import read_run_list
from divnorm.results.plan import Plan
from divnorm.results.reader import SYNTHETIC
from divnorm.results.record import Record, is_finished, read_record


class Side(NamedTuple):
    name: str
    runs: dict[tuple[str, str], dict[int, Record]]  # the finished ones, by data set and model, and then by seed


def side_of(study: Plan | Path) -> Side:
    """From a study's settings, or from the folder of its outputs."""
    if isinstance(study, Plan):
        name, groups = study.study.name, (*study.main_runs.values(), *study.control_runs.values())
        listed = [(run.dataset, run.model, run.folder) for runs in groups for run in runs]
    else:
        rows = [row for row in read_run_list(study) if row["sweep_only"] == "False"]
        name = study.resolve().name
        listed = [(row["dataset"], row["model"], study.resolve().parent / row["folder"]) for row in rows]
    runs: dict[tuple[str, str], dict[int, Record]] = defaultdict(dict)
    for dataset, model, folder in listed:
        if is_finished(folder):
            record = read_record(folder)
            runs[dataset, model][record.seed] = record
    return Side(name, dict(runs))


def show(first: Side, second: Side, console: Console, csv: Path | None) -> None:
    shared = [key for key, runs in first.runs.items() if runs.keys() & second.runs.get(key, {}).keys()]
    if not shared:
        raise UserError(f"{first.name} and {second.name} have no finished run of the same model, data set and seed.")
    comparisons, notes = [], []
    for key in shared:
        one, other = (next(iter(side.runs[key].values())) for side in (first, second))
        title = one.settings.data.dataset.title
        if len({run.data.fingerprint for side in (first, second) for run in side.runs[key].values()}) > 1:
            raise UserError(f"{first.name} and {second.name} trained {key[1]} on different images of {title}.")
        names = (f"{key[1]} in {side.name}" for side in (first, second))
        comparisons.append(each := Comparison(title, next(names), next(names), first.runs[key], second.runs[key]))
        notes += [f"{key[1]} on {title}: {', '.join(_changes(one, other)) or 'the same settings'}.", *each.caveats()]
    table = Table(*HEADER, box=None, pad_edge=False)
    for column in table.columns[3:]:
        column.justify = "right"
    for each in comparisons:
        table.add_row(*each.cells())
    rows = pd.DataFrame([each.row() for each in comparisons])
    if alone := sorted({f"{model} on {dataset}" for dataset, model in {*first.runs, *second.runs} - set(shared)}):
        notes.append(f"Without a finished partner: {', '.join(alone)}.")
    console.print(table)
    console.print("", *([SYNTHETIC] if rows.synthetic.any() else []), METHOD, *notes, sep="\n")
    if csv:
        write_text(csv, rows.to_csv(index=False))


def _changes(one: Record, other: Record) -> Iterator[str]:
    first, second = (_flat(run) for run in (one, other))
    for name in dict.fromkeys([*first, *second]):
        if first.get(name) != second.get(name):
            yield f"{name} {first.get(name)} against {second.get(name)}"


def _flat(run: Record) -> dict[str, Any]:
    settings = run.settings.model_dump(mode="json")
    network = settings.pop("network")
    for scalar, values in pd.DataFrame(network.pop("divisive")).items():
        network[f"initial {scalar}"] = values[0] if values.nunique() == 1 else values.tolist()
    return settings.pop("data") | network | settings
