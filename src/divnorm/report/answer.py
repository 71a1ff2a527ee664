"""The study's answer in three sentences, from its primary claims."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from divnorm.claims.verdict import CONTRADICTED, INCONCLUSIVE, NOT_TESTED, REPRODUCED
from divnorm.report.claim_rows import outcome_of
from divnorm.results.notes import listed

PLURALS = {"agrees": "agree", "disagrees": "disagree"}
OUTCOMES = (REPRODUCED, CONTRADICTED, INCONCLUSIVE, *PLURALS, NOT_TESTED)
BASES = {"A1a": "no other norm", "A1b": "batch norm", "A1c": "group norm", "A2": "layer norm"}


def answer(claims: Sequence[Mapping[str, str]]) -> list[str]:
    """`claims` are the rows of claims.csv."""
    rows = {row["id"]: row for row in claims}
    primary = [row for row in claims if row["primary"] == "True"]
    if any(row["scale"] == "SYNTHETIC data" for row in primary):
        return ["This study ran on generated images, so it has no answer."]
    return [_headline(rows["A1b"]), _others(rows), _verdicts(primary)]


def _headline(row: Mapping[str, str]) -> str:
    if not row["estimate"]:
        return "There is no result on CIFAR-100 for batch norm with and without divisive normalization."
    seeds = (
        f"95% interval {signed(row['low'])} to {signed(row['high'])} over {row['n']} seeds"
        if row["interval_over"] == "seeds" and row["low"]
        else "no interval over seeds"
    )
    # Without this, an interval clear of 0 would read as a verdict.
    is_corrected_away = row["verdict"] == INCONCLUSIVE and row["low"] and float(row["low"]) * float(row["high"]) > 0
    caveat = " Ours does not survive the correction for several claims." if is_corrected_away else ""
    return (
        f"On CIFAR-100, adding divisive normalization to batch norm changed accuracy by {signed(row['estimate'])} "
        f"points ({seeds}), where the paper has {signed(row['paper'])}.{caveat}"
    )


def _others(rows: Mapping[str, Mapping[str, str]]) -> str:
    changes = [
        f"{signed(rows[name]['estimate'])} with {base} (paper: {signed(rows[name]['paper'])})"
        for name, base in BASES.items()
        if name != "A1b" and rows[name]["estimate"]
    ]
    return f"The change was {listed(changes)}." if changes else "No other pair of models has a result on CIFAR-100."


def _verdicts(primary: Sequence[Mapping[str, str]]) -> str:
    reduced = ", at reduced scale" if any(row["scale"] == "at reduced scale" for row in primary) else ""
    return f"Of the paper's {len(primary)} primary claims, {tally(primary)}{reduced}."


def tally(claims: Sequence[Mapping[str, str]]) -> str:
    """
    >>> rows = [("not tested", ""), ("not tested", "agrees"), ("reproduced", "agrees"), ("not tested", "agrees")]
    >>> tally([{"verdict": verdict, "direction": direction} for verdict, direction in rows])
    '1 is reproduced, 2 agree without a verdict and 1 is not tested'
    """
    counts = Counter(map(outcome_of, claims))
    parts = [
        f"{count} {outcome if count == 1 else PLURALS[outcome]} without a verdict"
        if outcome in PLURALS
        else f"{count} {'is' if count == 1 else 'are'} {outcome}"
        for outcome in OUTCOMES
        if (count := counts[outcome])
    ]
    return listed(parts)


def signed(number: str | float) -> str:
    return "–" if math.isnan(float(number)) else f"{float(number):+.2f}".replace("-", "−")
