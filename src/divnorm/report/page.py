"""report.html: the verdicts, tables and figures of a study, in one file that needs no network."""

import base64
import csv
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from divnorm.files import write_text
from divnorm.report.answer import answer
from divnorm.report.deviations import deviations
from divnorm.results.notes import title_of
from divnorm.results.output import read_output_record
from divnorm.results.record import Record, read_record
from divnorm.results.table_files import read_table
from divnorm.spec.resolve import data_spec
from divnorm.spec.study import Study

# The topic of each letter's claims. A table or figure has its topic from its rule, as the category of `report(...)`.
TOPICS = {
    "A": "Accuracy",
    "S": "Sweep",
    "F": "Filters",
    "M": "Manifolds",
    "G": "Sparsity",
    "R": "Attacks",
    "B": "Shape bias",
}
FIRST_PICTURE = "effect"
ABOUT_THE_ROW = ("Statistic:", "Claimed:", "Rests on")


def write(stem: Path, *, contents: Mapping[str, Any]) -> None:
    """`contents` has the study's `settings`, its `runs`, and the caption and topic of each of its `outputs`."""
    study, folder = Study.model_validate(contents["settings"]), stem.parent
    records = {run: read_record(study.results_dir / "runs" / run) for run in contents["runs"]}
    with (folder / "claims.csv").open(encoding="utf-8", newline="") as file:
        claims: list[dict[str, Any]] = list(csv.DictReader(file))
    caveats = _take_out_caveats(claims)
    outputs = {name: _output(name, folder, **about) for name, about in contents["outputs"].items()}
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["number"] = _number
    datasets = [data_spec(study, part).dataset for part in study.parts if study.dataset_in(part)]
    page = environment.get_template("page.html").render(
        study=study,
        datasets=[dataset.title for dataset in datasets],
        synthetic=any(dataset.generated for dataset in datasets),
        reduced=any(claim["scale"] == "at reduced scale" for claim in claims),
        answer=answer(claims),
        first=outputs.pop(FIRST_PICTURE, None),
        primary=[claim for claim in claims if claim["primary"] == "True"],
        topics=list(_topics(claims, outputs)),
        caveats=caveats,
        records=records,
        lost={run: record for run, record in records.items() if record.status != "learned"},
        deviations=deviations(study),
        compute=list(_compute(list(records.values()))),
    )
    write_text(folder / "report.html", page)


def _take_out_caveats(claims: list[dict[str, Any]]) -> list[str]:
    """The sentences that several notes share. Each claim gets their numbers, and keeps the rest of its note."""
    notes = [re.split(r"(?<=\.) (?=[A-Z\d])", claim["note"]) for claim in claims]
    counts = Counter(sentence for note in notes for sentence in note if not sentence.startswith(ABOUT_THE_ROW))
    shared = [sentence for sentence, count in counts.items() if count > 1]
    for claim, note in zip(claims, notes, strict=True):
        claim["caveats"] = [shared.index(sentence) + 1 for sentence in note if sentence in shared]
        claim["note"] = " ".join(sentence for sentence in note if sentence not in shared)
    return shared


def _topics(claims: list[dict[str, Any]], outputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for title in dict.fromkeys([*TOPICS.values(), *(output["topic"] for output in outputs.values())]):
        yield {
            "id": f"topic-{'-'.join(title.lower().split())}",
            "title": title,
            "claims": [claim for claim in claims if TOPICS[claim["id"][0]] == title],
            "outputs": [output for output in outputs.values() if output["topic"] == title],
        }


def _output(target: str, folder: Path, caption: str, topic: str | None, made: bool) -> dict[str, Any]:
    output: dict[str, Any] = {"target": target, "name": title_of(target), "caption": caption, "made": made}
    output["topic"] = topic or "Your own"
    if not made:
        return output
    stem, suffixes = target if target == "comparison" else f"figures/{target}", ("pdf", "csv")
    if (folder / f"{stem}.png").exists():
        output["image"] = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
    else:
        stem, suffixes = f"tables/{target}", ("tex", "csv")
        output["table"] = read_table(folder / stem)
    params = read_output_record(folder / f"{stem}.csv").get("params", {})
    evidence = [params.get("labels", {}), *params.get("evidence", {}).values()]
    return output | {
        "files": {suffix.upper(): f"{stem}.{suffix}" for suffix in suffixes},
        "runs": [run["id"] for labels in evidence for run in labels.get("runs", ())],
        "command": f"snakemake {target} {os.environ.get('DIVNORM_STUDY_ARGUMENTS', '')}".strip(),
    }


def _compute(records: list[Record]) -> Iterator[dict[str, Any]]:
    groups = defaultdict(list)
    for record in records:
        hardware = record.hardware
        where = (
            f"{hardware['name']}, threads: {hardware['threads']}" if hardware["device"] == "cpu" else hardware["name"]
        )
        groups[record.settings.data.dataset.title, where, record.precision].append(record)
    for (dataset, where, precision), runs in groups.items():
        yield {
            "dataset": dataset,
            "hardware": where,
            "precision": precision,
            "runs": len(runs),
            "epochs": sum(run.epochs_completed for run in runs),
            "hours": sum(run.seconds for run in runs) / 3600,
            "versions": sorted({f"divnorm {run.versions['divnorm']}, torch {run.versions['torch']}" for run in runs}),
        }


def _number(text: str) -> str:
    """Three digits, without an exponent.

    >>> [_number(text) for text in ("-0.000123456", "1234.5", "0", "")]
    ['−0.000123', '1,234', '0', '–']
    """
    if not text or not (value := float(text)):
        return "0" if text else "–"
    return f"{value:,.{min(6, max(0, 2 - math.floor(math.log10(abs(value)))))}f}".replace("-", "−")
