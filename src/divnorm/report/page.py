"""report.html: the verdicts, tables and figures of a study, in one file that needs no network."""

import base64
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt

from divnorm.claims.answer import word_of
from divnorm.claims.conditions import REDUCED, can_decide
from divnorm.claims.table import CLAIMS, HOLDS_UNTRAINED
from divnorm.files import write_text
from divnorm.report import claim_rows, deviations
from divnorm.report.answer import answer, tally
from divnorm.results.notes import SYNTHETIC, title_of
from divnorm.results.output import read_output_record
from divnorm.results.plan import Plan
from divnorm.results.record import Record, read_record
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
BEYOND, OWN = "Beyond the paper", "Your own"
FIRST_PICTURE = "effect"
PARTIAL = "PARTIAL: only the runs and measurements that were ready are used."


def write(stem: Path, *, contents: Mapping[str, Any]) -> None:
    """The page, and its claims and deviations as LaTeX.

    `contents` has the study's `settings`, its `runs`, and the caption and topic of each of its `outputs`.
    """
    study, folder = Study.model_validate(contents["settings"]), stem.parent
    plan, claims = Plan(study), claim_rows.read_claims(folder)
    datasets = [spec.dataset for spec in plan.datasets.values()]
    synthetic = any(dataset.generated for dataset in datasets)
    warnings = [SYNTHETIC] * synthetic + [PARTIAL] * study.partial
    claim_rows.write_latex(folder / "tables/claims.tex", claims, study.name, warnings)
    deviations.write_latex(folder / "tables/deviations.tex", study, warnings)

    records = {run: read_record(study.results_dir / "runs" / run) for run in contents["runs"]}
    outputs = {name: _output(name, folder, study, about) for name, about in contents["outputs"].items()}
    first = outputs.pop(FIRST_PICTURE, None)
    counts = Counter(caveat for claim in claims for caveat in claim["caveats"])
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "number": claim_rows.number,
        "beside": claim_rows.beside,
        "word": word_of,
        "title_of": title_of,
    }
    page = environment.get_template("page.html").render(
        study=study,
        datasets=[dataset.title for dataset in datasets],
        synthetic=synthetic,
        reduced=any(claim["scale"] == REDUCED for claim in claims),
        answer=answer(claims),
        rows={
            "all": len(claims),
            "decidable": sum(can_decide(claim, plan) for claim in CLAIMS),
            "tally": tally(claims),
        },
        first=first,
        statements=claim_rows.read_answer(folder, claims),
        shown={name for name, output in contents["outputs"].items() if output["made"]},
        holds_untrained=HOLDS_UNTRAINED,
        primary=[claim for claim in claims if claim["primary"] == "True"],
        topics=list(_topics(claims, outputs)),
        shared_caveats=[caveat for caveat, count in counts.items() if count > 1],
        records=records,
        lost={run: record for run, record in records.items() if record.status != "learned"},
        deviations=deviations.deviations(study),
        compute=list(_compute(list(records.values()))),
    )
    write_text(folder / "report.html", page)


def _topics(claims: list[dict[str, Any]], outputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The paper's topics, then what goes beyond it, then the user's."""
    titles = dict.fromkeys([*TOPICS.values(), *(output["topic"] for output in outputs.values())])
    for title in sorted(titles, key=lambda title: (title not in TOPICS.values(), title != BEYOND, title == OWN)):
        own = [claim for claim in claims if TOPICS[claim["id"][0]] == title]
        yield {
            "id": f"topic-{'-'.join(title.lower().split())}",
            "title": title,
            "is_beyond_the_paper": title == BEYOND,
            "claims": own,
            "outcomes": Counter(word_of(claim["outcome"]) for claim in own),
            "outputs": [output for output in outputs.values() if output["topic"] == title],
        }


def _output(target: str, folder: Path, study: Study, about: Mapping[str, Any]) -> dict[str, Any]:
    caption, topic, made = about["caption"], about["topic"], about["made"]
    output: dict[str, Any] = {"target": target, "name": title_of(target), "caption": caption, "made": made}
    output["topic"] = topic or OWN
    if not made:
        return output
    stem, suffixes = about["stem"], ("pdf", "csv")
    if (folder / f"{stem}.png").exists():
        output["image"] = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
        if not study.style.notes and (notes := folder / f"{stem}.txt").exists():  # a user's own rule may write none
            output["caption"] = notes.read_text(encoding="utf-8")
    else:
        stem, suffixes = f"tables/{target}", ("tex", "csv")
        markdown = MarkdownIt(options_update={"html": False}).enable("table")
        output["table"] = markdown.render((folder / f"{stem}.md").read_text(encoding="utf-8"))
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
