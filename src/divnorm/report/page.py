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
from divnorm.report.captions import CAPTIONS
from divnorm.report.deviations import deviations
from divnorm.results.output import read_output_record
from divnorm.results.reader import title_of
from divnorm.results.record import Record, read_record
from divnorm.results.table_files import read_table
from divnorm.spec.resolve import data_spec
from divnorm.spec.study import Study

# By the letter of their claims, with the numbers of their figures.
TOPICS = {
    "A": ("Accuracy", [1]),
    "S": ("The sweep over initial values", [*range(7, 13)]),
    "F": ("Filters", [2, 3, 4, *range(20, 24), *range(28, 32)]),
    "M": ("Manifolds", [5, *range(13, 17)]),
    "G": ("Sparsity", [6, 17, 18, 19]),
    "R": ("Attacks and noise", [24, 25, 26]),
    "B": ("Shape bias", [27]),
}
NOT_IN_THE_PAPER = {"A": "effect_curve", "S": "alpha_beta"}
FIRST_PICTURE = "effect"
ABOUT_THE_ROW = ("Statistic:", "Claimed:", "Rests on", "Control:")


def write(stem: Path, *, contents: Mapping[str, Any]) -> None:
    """`contents` has the study's `settings`, its `runs`, and the `captions` of the tables and figures that are made."""
    study, folder, made = Study.model_validate(contents["settings"]), stem.parent, contents["captions"]
    records = {run: read_record(study.results_dir / "runs" / run) for run in contents["runs"]}
    with (folder / "claims.csv").open(encoding="utf-8", newline="") as file:
        claims: list[dict[str, Any]] = list(csv.DictReader(file))
    caveats = _take_out_caveats(claims)
    exhibits = {name: _exhibit(name, caption, folder, name in made) for name, caption in (CAPTIONS | made).items()}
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
        first=exhibits.pop(FIRST_PICTURE, None),
        primary=[claim for claim in claims if claim["primary"] == "True"],
        topics=list(_topics(claims, exhibits)),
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


def _topics(claims: list[dict[str, Any]], exhibits: dict[str, Any]) -> Iterator[dict[str, Any]]:
    left = dict(exhibits)
    for letter, (title, numbers) in TOPICS.items():
        names = [*(["table2", "table1"] if letter == "A" else []), *(f"fig{number:02d}" for number in numbers)]
        if NOT_IN_THE_PAPER.get(letter) in left:  # older folders lack their rules
            names.append(NOT_IN_THE_PAPER[letter])
        own = [claim for claim in claims if claim["id"][0] == letter]
        yield {"id": f"topic-{letter}", "title": title, "claims": own, "exhibits": [left.pop(name) for name in names]}
    if left:
        yield {"id": "topic-own", "title": "Your own", "claims": [], "exhibits": list(left.values())}


def _exhibit(target: str, caption: str, folder: Path, made: bool) -> dict[str, Any]:
    exhibit: dict[str, Any] = {"target": target, "name": title_of(target), "caption": caption, "made": made}
    if not made:
        return exhibit
    stem, suffixes = target if target == "comparison" else f"figures/{target}", ("pdf", "csv")
    if (folder / f"{stem}.png").exists():
        exhibit["image"] = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
    else:
        stem, suffixes = f"tables/{target}", ("tex", "csv")
        exhibit["table"] = read_table(folder / stem)
    params = read_output_record(folder / f"{stem}.csv").get("params", {})
    requests = [params.get("labels", {}), *params.get("requests", {}).values()]
    return exhibit | {
        "files": {suffix.upper(): f"{stem}.{suffix}" for suffix in suffixes},
        "runs": [run["id"] for request in requests for run in request.get("runs", ())],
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
