"""Tables 1 and 2: final accuracies beside the paper's."""

from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.files import write_text
from divnorm.results.notes import about_training_accuracy, notes_of, warnings_of
from divnorm.results.reader import Results
from divnorm.results.record import AUGMENTED, CLEAN
from divnorm.results.scores import ABOUT_AUGMENTED, about_draws
from divnorm.results.table_files import write_table
from divnorm.spec.datasets import DATASETS
from divnorm.spec.published import PUBLISHED, Published

# Column of the CSV file, and field of run.json.
MEASURES = {"validation_augmented": AUGMENTED, "validation": CLEAN, "training": "training_accuracy"}
# On small images the paper validated on augmented ones, so that score comes first.
HEADERS = {
    "validation_augmented": "Validation, augmented",
    "validation": "Validation, clean",
    "training": "Training",
    "paper_validation": "Paper: validation",
    "paper_training": "Paper: training",
}


def write(results: Results, stem: Path) -> None:
    part, layouts = results.inputs.part, {record.settings.network.layout for record in results.records.values()}
    small = "cifar100" in (part, *layouts)
    rows = [_row(results, model) for model in results.traits]
    columns = [column for column in HEADERS if small or column != "validation_augmented"]
    columns = [column for column in columns if part in PUBLISHED or not column.startswith("paper")]
    kept = ["model", "runs", "learned", "failed_to_learn", "diverged"]
    kept += [name for column in columns for name in (column, f"{column}_sem")]
    write_text(stem.with_suffix(".csv"), results.labelled(pd.DataFrame(rows, columns=kept)).to_csv(index=False))

    headers = HEADERS if small else HEADERS | {"validation": "Validation"}
    text = [["Model", "Learned", *(headers[column] for column in columns)]]
    text += [
        [
            row["model"],
            "pretrained" if row["model"] in results.pretrained else f"{row['learned']}/{row['runs']}",
            *(_cell(row, column) for column in columns),
        ]
        for row in rows
    ]
    notes = [
        *warnings_of(results),
        *notes_of(results),
        "Means over the runs that learned, ± the standard error where there are several.",
        *about_training_accuracy(results),
    ]
    if small:
        notes.append(f"{ABOUT_AUGMENTED} {about_draws(results)}".strip())
    if part in PUBLISHED:
        notes.append(f"The paper's columns are for {DATASETS[part].title} at full width after 90 epochs.")
    if part == "cifar100":
        notes.append("The paper's validation accuracy corresponds to ours on augmented images.")
    notes += [f"{model} chooses among this data set's classes, if it knows them." for model in results.pretrained]
    write_table(stem, f"Top-1 accuracy (%) after the last epoch on {results.inputs.dataset}.", text, notes)


def _row(results: Results, model: str) -> dict[str, Any]:
    counts = results.statuses(model)
    row: dict[str, Any] = {"model": model, "runs": counts.total()}
    row |= {status: counts[status] for status in ("learned", "failed_to_learn", "diverged")}
    records = [results.records[run.id] for run in results.learned if run.model == model]
    for column, field in MEASURES.items():
        values = pd.Series([getattr(record, field) for record in records], dtype=float)
        row |= {column: values.mean(), f"{column}_sem": values.sem()}
    # A user's model may have the paper's normalizations with other initial values.
    is_papers = model not in results.inputs.added_models
    published = PUBLISHED.get(results.inputs.part, {}).get(results.traits[model].norms) if is_papers else None
    return row | {f"paper_{name}": getattr(published, name, None) for name in Published._fields}


def _cell(row: dict[str, Any], column: str) -> str:
    mean, error = row[column], row[f"{column}_sem"]
    if pd.isna(mean):
        return "–"
    return f"{mean:.2f}" if pd.isna(error) else f"{mean:.2f} ± {error:.2f}"
