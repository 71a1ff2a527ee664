"""A study's tables and figures, as the report shows them."""

import base64
import csv
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from divnorm.report.topics import OWN
from divnorm.results.notes import TRAINED_ALIKE, listed, title_of
from divnorm.results.output import read_output_record
from divnorm.results.picture_notes import read_picture
from divnorm.results.plan import Plan
from divnorm.spec.datasets import DATASETS


@dataclass
class Output:
    name: str
    title: str
    caption: str
    topic: str
    why_not_drawn: str = ""
    image: str = ""  # the PNG file, whole, so that a copy that is taken from the page keeps its notes
    size: tuple[int, int] = (0, 0)  # of the picture above its notes
    table: str = ""  # as HTML
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)
    command: str = ""


def read_output(name: str, about: Mapping[str, Any], folder: Path, plan: Plan) -> Output:
    """`about` is what the workflow says of it."""
    stem, dataset = folder / about["stem"], plan.study.dataset_in(about["part"])
    output = Output(name, title_of(stem.name), about["caption"], about["topic"] or OWN)
    if not about["made"]:
        output.why_not_drawn = f"The study leaves out {DATASETS[about['part']].title}."
        return output
    files = {suffix: Path(f"{stem}.{suffix}") for suffix in ("png", "md", "pdf", "tex", "csv")}
    files = {suffix: file for suffix, file in files.items() if file.exists()}
    output.why_not_drawn = _why_blank(files["csv"]) if "csv" in files else ""
    if "png" in files:
        picture, output.size = read_picture(files["png"])
        output.image = base64.b64encode(files.pop("png").read_bytes()).decode()
        output.warnings, output.notes = picture.warnings, list(filter(None, picture.notes))
        if output.title == stem.name and not output.why_not_drawn:  # it has no number in the paper
            output.title = picture.title or output.title
    if "md" in files:  # it holds its own notes, but for those that the report says once
        lines = files.pop("md").read_text(encoding="utf-8").splitlines()
        output.warnings, output.notes = [], [line for line in lines if TRAINED_ALIKE in line]
        lines = lines[1:] if output.caption and lines and lines[0].startswith("**") else lines  # a second caption
        text = "\n".join(line for line in lines if line not in output.notes)
        output.table = _as_html(text.replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"))
    if dataset and len(Path(about["stem"]).parts) == 3:  # it lies in a folder of its data set
        output.title += f" on {plan.datasets[dataset].dataset.title}"
    params = read_output_record(Path(f"{stem}.csv")).get("params", {})
    evidence = [params.get("labels", {}), *params.get("evidence", {}).values()]
    output.runs = [run["id"] for labels in evidence for run in labels.get("runs", ())]
    output.files = {suffix.upper(): f"{about['stem']}.{suffix}" for suffix in files}
    output.command = f"snakemake {about['target']} {os.environ.get('DIVNORM_STUDY_ARGUMENTS', '')}".strip()
    return output


def standing_for(name: str, shown: Collection[str]) -> str | None:
    """A figure that the study could not draw on ImageNet may be shown on CIFAR-100."""
    return next((each for each in (name, f"{name}_cifar100") if each in shown), None)


def not_drawn(outputs: Iterable[Output], shown: Collection[str]) -> list[tuple[str, str]]:
    """The titles of those that nothing stands for, together with each reason."""
    titles = defaultdict(list)
    for output in outputs:
        if not standing_for(output.name, shown):
            is_named = output.title != output.name or not output.caption
            titles[output.why_not_drawn].append(output.title if is_named else f"“{output.caption.rstrip('.')}”")
    return [(_in_short(own), reason) for reason, own in titles.items()]


def _in_short(titles: list[str]) -> str:
    """
    >>> _in_short(["Table 1", "Figure 9", "Figure 7", "Figure 8", "Figure 27"])
    'Table 1 and Figures 7–9, 27'
    """
    numbers = {title: int(found[1]) for title in titles if (found := re.fullmatch(r"Figure (\d+)", title))}
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(sorted(numbers.values())), lambda each: each[1] - each[0])
    ]
    spans = ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    figures = [f"Figure{'s' * (len(numbers) > 1)} {spans}"] if numbers else []
    return listed([*(title for title in titles if title not in numbers), *figures])


def _why_blank(numbers: Path) -> str:
    with numbers.open(encoding="utf-8", errors="replace", newline="") as file:
        return next(csv.DictReader(file), {}).get("not_drawn", "")


def _as_html(markdown: str) -> str:
    """Each cell carries its column's name, which a narrow screen shows above it."""
    parser = MarkdownIt(options_update={"html": False}).enable("table")
    tokens, names, column = parser.parse(markdown), [""], 0
    for token, following in pairwise(tokens):
        if token.type == "table_open":
            names = []
        elif token.type == "th_open":
            names.append("".join(each.content for each in following.children or ()))
        elif token.type == "tr_open":
            column = 0
        elif token.type == "td_open":
            token.attrs = {"class": "number", "data-label": names[column]} if column else {"class": "lead"}
            column += 1
    return str(parser.renderer.render(tokens, parser.options, {}))
