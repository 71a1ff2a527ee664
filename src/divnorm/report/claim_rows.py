"""The rows of claims.csv as a reader sees them, in the report and in a LaTeX table."""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from divnorm.claims.conditions import REDUCED
from divnorm.claims.judge import REMARKS
from divnorm.claims.verdict import NOT_TESTED
from divnorm.results.table_files import write_long_table

WIDTHS = {"Id": 0.1, "Claim": 0.315, "Outcome": 0.16, "Estimate": 0.135, "95% interval": 0.19, "Paper": 0.1}
CAPTION = (
    "The paper's claims in the study {study}. A row that earns no verdict shows whether its estimate alone agrees "
    "with the claim, and what it lacks. Of several comparisons, the least favourable is shown. Only the verdicts of "
    "the primary claims (*) are corrected for their number."
)


def read_claims(folder: Path) -> list[dict[str, Any]]:
    """The columns of claims.csv as text, with each row's remarks and its `outcome`."""
    remarks = json.loads((folder / REMARKS).read_text(encoding="utf-8"))
    with (folder / "claims.csv").open(encoding="utf-8", newline="") as file:
        rows = [row | remarks[row["id"]] | {"outcome": outcome_of(row)} for row in csv.DictReader(file)]
    for row in rows:
        if row["verdict"] != NOT_TESTED and row["scale"] == REDUCED:
            row["qualifiers"].append(REDUCED)
    return rows


def outcome_of(row: Mapping[str, str]) -> str:
    """Its verdict. A row with an estimate and no verdict goes by its direction."""
    return row["direction"] if row["verdict"] == NOT_TESTED and row["direction"] else row["verdict"]


def write_latex(path: Path, claims: Sequence[Mapping[str, Any]], study: str, warnings: list[str]) -> None:
    rows = [
        [
            claim["id"] + ("*" if claim["primary"] == "True" else ""),
            f"{claim['claim']}. {claim['about'][0]}" if claim["estimate"] else f"{claim['claim']}.",
            ", ".join([claim["outcome"], *claim["qualifiers"]]),
            number(claim["estimate"]),
            _interval(claim),
            claim["paper"].replace("-", "−"),
        ]
        for claim in claims
    ]
    write_long_table(path, " ".join([*warnings, CAPTION.format(study=study)]), WIDTHS, rows)


def _interval(claim: Mapping[str, str]) -> str:
    if not (claim["low"] or claim["high"]):
        return "–"
    return f"{number(claim['low'])} to {number(claim['high'])} ({claim['interval_over']}: {claim['n']})"


def number(text: str) -> str:
    """Three digits, without an exponent.

    >>> [number(text) for text in ("-0.000123456", "1234.5", "0", "")]
    ['−0.000123', '1,234', '0', '–']
    """
    if not text or not (value := float(text)):
        return "0" if text else "–"
    return f"{value:,.{min(6, max(0, 2 - math.floor(math.log10(abs(value)))))}f}".replace("-", "−")
