"""The study's answer in a few sentences, from its primary claims."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from divnorm.claims.answer import word_of
from divnorm.claims.conditions import GENERATED
from divnorm.claims.power import WANTED_POWER
from divnorm.claims.verdict import CONTRADICTED, INCONCLUSIVE, NOT_TESTED, NUMBER_ONLY, REPRODUCED
from divnorm.results.notes import counted, listed

# Each outcome, as it follows a count of one and a count of several.
COUNTED = {
    REPRODUCED: ("is reproduced", "are reproduced"),
    CONTRADICTED: ("is contradicted", "are contradicted"),
    INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    "agrees": ("agrees without a verdict", "agree without a verdict"),
    "disagrees": ("disagrees without a verdict", "disagree without a verdict"),
    "unclear": ("is unclear", "are unclear"),
    NUMBER_ONLY: ("gives only a number", "give only a number"),
    NOT_TESTED: ("is not tested", "are not tested"),
}
BASES = {"A1a": "no other norm", "A1c": "group norm", "A2": "layer norm"}
Claims = Sequence[Mapping[str, str]]


def answer(claims: Claims) -> list[str]:
    """`claims` are the rows of claims.csv."""
    rows = {row["id"]: row for row in claims}
    primary = [row for row in claims if row["primary"] == "True"]
    if any(row["scale"] == GENERATED for row in primary):
        return ["This study ran on generated images, so it has no answer."]
    verdicts = f"Of the paper's {len(primary)} primary claims, {tally(primary)}."
    return [*_headline(rows["A1b"]), _others(rows), verdicts, *_power(primary)]


def _headline(row: Mapping[str, str]) -> list[str]:
    if not row["estimate"]:
        return ["There is no result on CIFAR-100 for batch norm with and without divisive normalization."]
    seeds = (
        f"95% interval {signed(row['low'])} to {signed(row['high'])} over {row['n']} seeds"
        if row["interval_over"] == "seeds" and row["low"]
        else "no interval over seeds"
    )
    found = (
        f"On CIFAR-100, adding divisive normalization to batch norm changed accuracy on augmented images by "
        f"{signed(row['estimate'])} points ({seeds}), where the paper has {signed(row['paper'])}."
    )
    # Without the reason, an interval clear of 0 would read as a verdict.
    _, _, reason = row["outcome"].partition(", ")
    if reason and row["verdict"] == NOT_TESTED:
        return [found, f"That is {reason}, so it gives no verdict on the paper."]
    return [found, f"That is {row['verdict']} {reason}."] if reason else [found]


def _others(rows: Mapping[str, Mapping[str, str]]) -> str:
    changes = [
        f"{signed(rows[name]['estimate'])} with {base} (paper: {signed(rows[name]['paper'])})"
        for name, base in BASES.items()
        if rows[name]["estimate"]
    ]
    return f"The change was {listed(changes)}." if changes else "No other pair of models has a result on CIFAR-100."


def _power(primary: Claims) -> list[str]:
    """A reader must not take too few seeds for evidence against the paper."""
    weak = [row for row in primary if row["power"] and float(row["power"]) < WANTED_POWER]
    if not weak:
        return []
    chances = _range([f"{power:.0%}" for power in sorted(float(row["power"]) for row in weak)])
    needed = _range(sorted((row["seeds_needed"] for row in weak), key=int))
    return [
        f"For {counted(len(weak), 'primary claim')}, this study has too few seeds: it had a chance of only {chances} "
        f"to confirm an effect of the paper's size. A chance of {WANTED_POWER:.0%} would take {needed} seeds."
    ]


def _range(ordered: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))


def tally(claims: Claims) -> str:
    """
    >>> tally([{"outcome": each} for each in ("not tested", "agrees, on one training", "reproduced", "agrees, on x")])
    '1 is reproduced, 2 agree without a verdict and 1 is not tested'
    """
    counts = Counter(word_of(row["outcome"]) for row in claims)
    return listed([f"{counts[word]} {verbs[counts[word] > 1]}" for word, verbs in COUNTED.items() if counts[word]])


def signed(number: str | float) -> str:
    return "–" if math.isnan(float(number)) else f"{float(number):+.2f}".replace("-", "−")
