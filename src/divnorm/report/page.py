"""report.html: the verdicts, tables and figures of a study, in one file that needs no network."""

import base64
import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from divnorm.config.study import Study
from divnorm.data.catalog import DATASETS
from divnorm.files import write_text
from divnorm.report.captions import CAPTIONS
from divnorm.report.deviations import deviations
from divnorm.report.table_files import read_table
from divnorm.train.record import Record, read_record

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


def write(study: Study, run_ids: Sequence[str], made: Sequence[str], arguments: str, folder: Path) -> None:
    """`made` are the targets that the study has data for. `arguments` choose the study on Snakemake's command line."""
    records = {run: read_record(study.results_dir / "runs" / run) for run in run_ids}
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
        products=[_product(target, folder, arguments, target in made) for target in CAPTIONS],
        records=records,
        lost={run: record for run, record in records.items() if record.status != "learned"},
        deviations=deviations(study),
        compute=list(_compute(list(records.values()))),
    )
    write_text(folder / "report.html", page)


def _product(target: str, folder: Path, arguments: str, made: bool) -> dict[str, Any]:
    is_table = target.startswith("table")
    name = f"Table {target[5:]}" if is_table else f"Figure {int(target[3:])}"
    content: Any = None
    if made and is_table:
        content = read_table(folder / "tables" / target)
    elif made:
        content = base64.b64encode((folder / "figures" / f"{target}.png").read_bytes()).decode()
    command = f"snakemake {target} {arguments}".strip()
    return {"target": target, "name": name, "caption": CAPTIONS[target], "command": command, "content": content}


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
