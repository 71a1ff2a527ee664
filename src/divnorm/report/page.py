"""report.html: the verdicts, tables and figures of a study, in one file that needs no network."""

import base64
import csv
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from divnorm.files import write_text
from divnorm.report.captions import CAPTIONS
from divnorm.report.deviations import deviations
from divnorm.report.table_files import read_table
from divnorm.results.reader import title_of
from divnorm.results.record import Record, read_record
from divnorm.spec.datasets import DATASETS
from divnorm.spec.study import Study

TOPICS = {
    "A": "Accuracy",
    "S": "The sweep over initial values",
    "F": "Filters",
    "M": "Manifolds",
    "G": "Sparsity",
    "R": "Attacks and noise",
    "B": "Shape bias",
}
VERDICTS = ("reproduced", "contradicted", "inconclusive", "not tested")


def write(stem: Path, *, contents: Mapping[str, Any]) -> None:
    """`contents` has the study's `settings`, its `runs`, and the `captions` of the tables and figures that are made."""
    study, folder, made = Study.model_validate(contents["settings"]), stem.parent, contents["captions"]
    records = {run: read_record(study.results_dir / "runs" / run) for run in contents["runs"]}
    with (folder / "claims.csv").open(encoding="utf-8", newline="") as file:
        claims = list(csv.DictReader(file))
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["number"] = _number
    datasets = [DATASETS[name] for name in study.datasets.model_dump().values() if name]
    page = environment.get_template("page.html").render(
        study=study,
        datasets=[dataset.title for dataset in datasets],
        synthetic=any(dataset.generated for dataset in datasets),
        reduced=any(claim["scale"] == "at reduced scale" for claim in claims),
        counts=dict.fromkeys(VERDICTS, 0) | Counter(claim["verdict"] for claim in claims),
        topics={title: [each for each in claims if each["id"][0] == letter] for letter, title in TOPICS.items()},
        exhibits=[_exhibit(target, caption, folder, target in made) for target, caption in (CAPTIONS | made).items()],
        records=records,
        lost={run: record for run, record in records.items() if record.status != "learned"},
        deviations=deviations(study),
        compute=list(_compute(list(records.values()))),
    )
    write_text(folder / "report.html", page)


def _exhibit(target: str, caption: str, folder: Path, made: bool) -> dict[str, Any]:
    is_table = target.startswith("table")
    content: Any = None
    if made and is_table:
        content = read_table(folder / "tables" / target)
    elif made:
        content = base64.b64encode((folder / "figures" / f"{target}.png").read_bytes()).decode()
    command = f"snakemake {target} {os.environ.get('DIVNORM_STUDY_ARGUMENTS', '')}".strip()
    return {"target": target, "name": title_of(target), "caption": caption, "command": command, "content": content}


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
