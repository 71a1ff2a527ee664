"""claims.csv: a row for each claim."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.claims.claim import Claim, NotTested
from divnorm.claims.evaluate import Finding, evaluate
from divnorm.claims.manifolds import manifold_caveats
from divnorm.claims.scale import scale_of, steps_against_paper
from divnorm.claims.sources import SOURCES
from divnorm.claims.table import CLAIMS
from divnorm.claims.verdict import INCONCLUSIVE, NOT_TESTED, REPRODUCED, verdict
from divnorm.files import write_text
from divnorm.results.reader import Results, counted
from divnorm.results.request import Request

COLUMNS = ["id", "claim", "paper", "estimate", "low", "high", "n", "interval_over", "scale", "verdict", "note"]
# What starts alike in all runs of a seed and moves slowly, by the start of the ids of the claims about it.
SLOW_TO_MOVE = {"F": "filters", "S3": "the divisive parameters"}


def write(stem: Path, *, requests: Mapping[str, Any]) -> None:
    """`requests` has each source whose data set is in the study."""
    sources = {name: Results(Request(**request)) for name, request in requests.items()}
    rows = [judge(claim, sources.get(claim.statistic.quantity.source)) for claim in CLAIMS]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"n": "Int64"})
    write_text(stem.with_suffix(".csv"), table.to_csv(index=False, float_format="%.6g"))


def judge(claim: Claim, results: Results | None) -> dict[str, Any]:
    source = SOURCES[claim.statistic.quantity.source]
    row: dict[str, Any] = {"id": claim.id, "claim": claim.text, "paper": claim.paper}
    notes = [f"Statistic: {claim.measure}. Claimed: {claim.expected}. {claim.aside}".strip()]
    try:
        if results is None:
            raise NotTested(f"The study leaves out datasets.{source.part}.")
        row["scale"] = scale_of(results, source.sweep)
        if source.sweep and results.request.planned_runs not in (None, len(results.records)):
            raise NotTested("The sweep is not finished.")
        finding = evaluate(claim, results, sweep=source.sweep)
    except NotTested as reason:
        return row | {"verdict": NOT_TESTED, "note": " ".join([*notes, str(reason)])}

    outcome = verdict(finding.interval, claim.expected)
    failures = list(results.failures(claim.statistic.models))
    notes += failures
    if unproven := failures and claim.statistic.quantity.needs_every_run:
        notes.append("With runs left out, it cannot be reproduced.")
    if (finding.lacking or unproven) and outcome == REPRODUCED:
        outcome = INCONCLUSIVE
    if results.request.generated:
        outcome = NOT_TESTED
    numbers = {name: value for name, value in finding.interval._asdict().items() if math.isfinite(value)}
    notes += [*_caveats(finding, results), *_help(claim, results), *_short_training(claim, results)]
    notes += [*manifold_caveats(results), *results.older_code()]
    return row | numbers | {"interval_over": finding.over, "verdict": outcome, "note": " ".join(notes)}


def _caveats(finding: Finding, results: Results) -> Iterator[str]:
    request = results.request
    if finding.comparisons > 1:
        yield f"Rests on {finding.comparisons} comparisons."
    if finding.lacking:
        yield f"{finding.lacking} of them have no value, so it cannot be reproduced."
    if not math.isfinite(finding.interval.low + finding.interval.high):
        yield f"Too few {finding.over}, or too alike, for an interval."
    elif finding.of_one_seed:
        mixed = finding.of_one_seed + finding.lacking < finding.comparisons
        part = f" in {counted(finding.of_one_seed, 'comparison')}" if mixed else ""
        yield f"One seed{part}: the interval leaves out the variation between seeds."
    if request.generated:
        yield "Generated data gives no verdict."
    elif request.part == "imagenet" and request.dataset != "ImageNet":
        yield f"On {request.dataset}, not ImageNet."
    if request.planned_runs not in (None, len(results.records)):
        yield f"PARTIAL: {len(results.records)} of {request.planned_runs} runs are ready."


def _help(claim: Claim, results: Results) -> Iterator[str]:
    models = claim.statistic.models
    if helped := {name: recipe for name, recipe in results.helped().items() if results.norms[name] in models}:
        yield results.about_help(helped)
        if len(helped) < len(models):
            yield "The other models had no such help, which is part of any difference."


def _short_training(claim: Claim, results: Results) -> Iterator[str]:
    for start, what in SLOW_TO_MOVE.items():
        if claim.id.startswith(start):
            steps, papers = steps_against_paper(results)
            if steps < papers:
                yield f"After {steps:,} steps (the paper: {papers:,}), {what} may still be mostly their initial values."
