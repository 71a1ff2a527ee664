"""claims.csv: a row for each claim. answer.csv picks a few of them."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.claims.answer import answer_table
from divnorm.claims.claim import Claim, NotTested, Statistic
from divnorm.claims.conditions import ENOUGH_SEEDS, scale_of, unmet_conditions
from divnorm.claims.evaluate import ClaimEstimate, evaluate
from divnorm.claims.evidence import EVIDENCE
from divnorm.claims.manifolds import manifold_caveats
from divnorm.claims.power import power, seeds_needed
from divnorm.claims.table import CLAIMS
from divnorm.claims.verdict import (
    CONTRADICTED,
    INCONCLUSIVE,
    NOT_TESTED,
    NUMBER_ONLY,
    REPRODUCED,
    WITHOUT_VERDICT,
    p_value,
    survives_holm,
    verdict,
)
from divnorm.files import write_json, write_text
from divnorm.results.inputs import FigureInputs
from divnorm.results.notes import counted, failures, listed, mixed_arithmetic, older_code, stabilized
from divnorm.results.paired import LEVEL
from divnorm.results.reader import Results

COLUMNS = ["id", "claim", "paper", "estimate", "low", "high", "n", "interval_over", "scale", "verdict", "note"]
COLUMNS += ["direction", "primary", "holds_papers_number", "outcome", "seeds", "power", "seeds_needed"]
COLUMNS += ["beside", "beside_estimate", "beside_low", "beside_high"]
# For the report, by id: the parts of each row's note, and the models behind its number.
REMARKS = ".claims-remarks.json"
PRIMARY_CLAIMS = sum(claim.primary for claim in CLAIMS)


def write(stem: Path, *, evidence: Mapping[str, Any]) -> None:
    """`evidence` has those of EVIDENCE that are in the study."""
    results = {name: Results(FigureInputs(**inputs)) for name, inputs in evidence.items()}
    rows = []
    for claim in CLAIMS:
        name = claim.statistic.quantity.evidence
        rows.append(judge(claim, results.get(name), results.get(EVIDENCE[name].part)) | beside(claim, results))
    correct_for_their_number([row for row in rows if row["primary"]])
    table = pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(["n", "seeds", "seeds_needed"], "Int64"))
    for name, content in ((stem.name, table), ("answer", answer_table(table))):
        write_text(stem.with_name(f"{name}.csv"), content.to_csv(index=False, float_format="%.6g"))
    remarks = {row["id"]: {name: row.get(name, "") for name in ("about", "caveats", "behind")} for row in rows}
    write_json(stem.with_name(REMARKS), remarks)


def correct_for_their_number(rows: list[dict[str, Any]]) -> None:
    """By Holm's method. A row without a verdict counts too, so that a smaller study gets none more easily."""
    decided = [row["verdict"] in (REPRODUCED, CONTRADICTED) for row in rows]
    p_values = [p_value(row["interval"]) if is_decided else 1.0 for row, is_decided in zip(rows, decided, strict=True)]
    for row, is_decided, p, survives in zip(rows, decided, p_values, survives_holm(p_values), strict=True):
        if is_decided and not survives:
            why = f"Its p of {p:.2g} does not survive Holm's correction for {len(rows)} primary claims."
            row |= _notes(row["about"], [*row["caveats"], why])
            row |= {"verdict": INCONCLUSIVE, "outcome": f"{INCONCLUSIVE}, after Holm's correction"}


def judge(claim: Claim, results: Results | None, all_models: Results | None = None) -> dict[str, Any]:
    """`all_models` are those on the same data set, where `results` has only some. They show the usual recipe."""
    quantity, selection = claim.statistic.quantity, EVIDENCE[claim.statistic.quantity.evidence]
    row: dict[str, Any] = {"id": claim.id, "claim": claim.text, "paper": claim.paper, "primary": claim.primary}
    about = [f"Statistic: {claim.measure}." + f" Claimed: {claim.claimed}." * claim.is_judged]
    caveats = [claim.aside] if claim.aside else []
    try:
        if results is None:
            left_out = "CIFAR-100, or sets repeat_on_cifar to 0" if selection.repeat else f"datasets.{selection.part}"
            also = ", or sets simulate_on_cifar to false" * (selection.repeat and selection.is_simulated)
            raise NotTested(f"The study leaves out {left_out}{also}.")
        row["scale"] = scale_of(results, selection)
        if selection.sweep and results.inputs.planned_runs not in (None, len(results.records)):
            raise NotTested("The sweep is not finished.")
        estimate = evaluate(claim, results, sweep=selection.sweep)
    except NotTested as reason:
        return row | {"verdict": NOT_TESTED, "outcome": NOT_TESTED} | _notes(about, [*caveats, str(reason)])

    if quantity.details:
        about.append(quantity.details(results))
    if estimate.comparisons > 1:
        inside, of = estimate.agreeing
        about.append(
            f"Rests on {estimate.comparisons} comparisons; {inside} of their {of} values lie in the claimed range."
        )
    models = [model for model, traits in results.traits.items() if traits.norms in claim.statistic.models]
    by_interval, lost = _by_interval(claim, estimate), list(failures(results, models))
    caveats += lost
    if lost and quantity.needs_every_run:
        caveats.append("With runs left out, it cannot be reproduced.")
        by_interval = INCONCLUSIVE if by_interval == REPRODUCED else by_interval
    unmet = list(unmet_conditions(claim, results, estimate, all_models or results))
    caveats += [*(condition.sentence for condition in unmet), *_caveats(estimate, results)]
    caveats += [*stabilized(results, models), *mixed_arithmetic(results, models)]
    caveats += [*manifold_caveats(results), *older_code(results)]
    row |= _numbers(estimate) | {"interval": estimate.interval, "interval_over": estimate.over, "seeds": estimate.seeds}
    row |= {"by_interval": by_interval, "verdict": NOT_TESTED} | _notes(about, caveats)
    row["behind"] = _models_behind(claim.statistic, estimate, results)
    if results.inputs.generated:
        return row | {"outcome": NOT_TESTED}
    if not claim.is_judged:
        return row | {"outcome": NUMBER_ONLY}
    row["direction"] = "agrees" if claim.claimed.holds(estimate.interval.estimate) else "disagrees"
    if claim.paper is not None and {"low", "high"} <= row.keys():
        row["holds_papers_number"] = row["low"] <= claim.paper <= row["high"]
    row |= _power(claim, estimate)
    if unmet:
        return row | {"outcome": ", ".join([WITHOUT_VERDICT[by_interval], *(each.brief for each in unmet)])}
    return row | {"verdict": by_interval, "outcome": by_interval}


def beside(claim: Claim, evidence: Mapping[str, Results]) -> dict[str, Any]:
    """The same statistic of another measure, if the claim has one and the study has measured it."""
    other = claim.statistic.quantity.beside
    if not other or other.quantity.evidence not in evidence:
        return {}
    try:
        estimate = evaluate(claim.measured_as(other.quantity), evidence[other.quantity.evidence], sweep=False)
    except NotTested:
        return {}
    numbers = {f"beside_{name}": value for name, value in _numbers(estimate).items() if name != "n"}
    return {"beside": other.name, **numbers}


def _models_behind(statistic: Statistic, estimate: ClaimEstimate, results: Results) -> str:
    """Nothing for a statistic of all its models at once, such as a correlation over them."""
    names = [" against ".join(str(results.name_of(model)) for model in part) for part in statistic.parts]
    if len(names) < 2:
        return "".join(f"{name}." for name in names)
    if statistic.is_mean:
        return f"The mean of {listed(names)}."
    shown = names[estimate.shown * len(names) // estimate.comparisons]
    return f"{shown}, the least favourable of {len(names)} {'pairs' if statistic.parts[0][1:] else 'models'}."


def _numbers(estimate: ClaimEstimate) -> dict[str, float]:
    return {name: value for name, value in estimate.interval._asdict().items() if math.isfinite(value)}


def _power(claim: Claim, estimate: ClaimEstimate) -> dict[str, float]:
    """For a claim that gives the sign and the size of a difference. A primary one must pass Holm's strictest step."""
    if claim.paper is None or 0 not in (claim.claimed.low, claim.claimed.high) or not estimate.spread > 0:
        return {}
    error_rate = (1 - LEVEL) / (PRIMARY_CLAIMS if claim.primary else 1)
    return {
        "power": power(claim.paper, estimate.spread, estimate.seeds, error_rate),
        "seeds_needed": seeds_needed(claim.paper, estimate.spread, error_rate, at_least=ENOUGH_SEEDS),
    }


def _notes(about: list[str], caveats: list[str]) -> dict[str, Any]:
    """`about` says what the row's number is. Other rows may have the same `caveats`."""
    return {"about": about, "caveats": caveats, "note": " ".join([*about, *caveats])}


def _by_interval(claim: Claim, estimate: ClaimEstimate) -> str:
    found = verdict(estimate.interval, claim.claimed) if claim.is_judged else NUMBER_ONLY
    return INCONCLUSIVE if estimate.lacking and found == REPRODUCED else found


def _caveats(estimate: ClaimEstimate, results: Results) -> Iterator[str]:
    inputs = results.inputs
    if estimate.lacking:
        yield f"{estimate.lacking} of its comparisons have no value, so it cannot be reproduced."
    if not math.isfinite(estimate.interval.low + estimate.interval.high):
        yield f"Too few {estimate.over}, or too alike, for an interval."
    elif estimate.of_one_seed:
        mixed = estimate.of_one_seed + estimate.lacking < estimate.comparisons
        part = f" in {counted(estimate.of_one_seed, 'comparison')}" if mixed else ""
        yield f"One seed{part}: the interval leaves out the variation between seeds."
    if inputs.planned_runs not in (None, len(results.records)):
        yield f"PARTIAL: {len(results.records)} of {inputs.planned_runs} runs are ready."
