"""The rows of claims.csv and answer.csv as a reader sees them, in the report and in a LaTeX table."""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from divnorm.claims.answer import claim_behind
from divnorm.claims.judge import REMARKS
from divnorm.results.table_files import write_long_table

WIDTHS = {"Id": 0.1, "Claim": 0.315, "Outcome": 0.16, "Estimate": 0.135, "95% interval": 0.19, "Paper": 0.1}
CAPTION = (
    "The paper's claims in the study {study}. A row that earns no verdict shows whether its interval agrees "
    "with the claim, and what it lacks. Of several comparisons, the least favourable is shown. Only the verdicts of "
    "the primary claims (*) are corrected for their number."
)


def read_claims(folder: Path) -> list[dict[str, Any]]:
    """The columns of claims.csv as text, with each row's remarks."""
    remarks = json.loads((folder / REMARKS).read_text(encoding="utf-8"))
    return [row | remarks[row["id"]] for row in _rows(folder / "claims.csv")]


def read_answer(folder: Path, claims: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The columns of answer.csv as text, with the `claim` that each row shows."""
    by_id = {claim["id"]: claim for claim in claims}
    return [row | {"claim": by_id[claim_behind(row["statement"])]} for row in _rows(folder / "answer.csv")]


def _rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_latex(path: Path, claims: Sequence[Mapping[str, Any]], study: str, warnings: list[str]) -> None:
    rows = [
        [
            claim["id"] + ("*" if claim["primary"] == "True" else ""),
            " ".join([f"{claim['claim']}.", *claim["about"][: bool(claim["estimate"])], beside(claim)]).strip(),
            claim["outcome"],
            number(claim["estimate"]),
            _interval(claim),
            claim["paper"].replace("-", "−"),
        ]
        for claim in claims
    ]
    write_long_table(path, " ".join([*warnings, CAPTION.format(study=study)]), WIDTHS, rows)


def beside(claim: Mapping[str, str]) -> str:
    """
    >>> beside({"beside": "clean images", "beside_estimate": "1", "beside_low": "-0.5", "beside_high": "2.5"})
    'With clean images: 1.00 (−0.500 to 2.50).'
    """
    if not claim["beside"]:
        return ""
    ends = [number(claim[f"beside_{end}"]) for end in ("low", "high") if claim[f"beside_{end}"]]
    interval = f" ({' to '.join(ends)})" if len(ends) == 2 else ""
    return f"With {claim['beside']}: {number(claim['beside_estimate'])}{interval}."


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
