"""Differences between two models, paired by seed, as a table and a picture: in accuracy, or in any measurement."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.errors import UserError
from divnorm.figures.effect import MEAN, SEED, WITH_INTERVAL
from divnorm.figures.sheet import WARNING_COLOUR, Sheet, blank
from divnorm.files import write_text
from divnorm.results.comparison import FAILED, METHOD, PAIRED, Comparison, paired_differences, table_of
from divnorm.results.inputs import FigureInputs, Summary
from divnorm.results.notes import notes_of, warnings_of
from divnorm.results.reader import Results, stacked
from divnorm.results.record import Record
from divnorm.results.summary import summarise, titles
from divnorm.results.table_files import write_table

TITLE = "Paired differences in accuracy"


def write(stem: Path, *, evidence: Mapping[str, Any], pairs: Mapping[str, Sequence[Sequence[str]]]) -> None:
    """Both are by data set."""
    sources = {name: Results(FigureInputs(**evidence[name])) for name in pairs}
    comparisons, tables = [], []
    for name, results in sources.items():
        comparisons += (own := [_comparison(results, *pair) for pair in pairs[name]])
        tables.append(results.labelled(pd.DataFrame([each.row() for each in own])))
    write_text(stem.with_suffix(".csv"), pd.concat(tables).to_csv(index=False))
    warnings = list(dict.fromkeys(warning for results in sources.values() for warning in warnings_of(results)))
    notes = [METHOD, *(note for results in sources.values() for note in notes_of(results, failed_count=True))]
    notes += [caveat for each in comparisons for caveat in each.caveats()]
    write_table(stem, f"{TITLE}.", table_of(comparisons), warnings + notes)
    _picture(next(iter(sources.values())), comparisons).save_picture(stem, warnings, notes)


def _comparison(results: Results, model: str, baseline: str) -> Comparison:
    def by_seed(name: str) -> dict[int, Record]:
        return {run.seed: results.records[run.id] for run in results.inputs.runs if run.model == name}

    return Comparison(results.inputs.dataset, model, baseline, by_seed(model), by_seed(baseline))


def _picture(results: Results, comparisons: list[Comparison]) -> Sheet:
    sheet = Sheet(results, TITLE, height=1.3 + 0.38 * len(comparisons))
    axes, rows = sheet.panels(1, 1)[0, 0], pd.DataFrame([each.row() for each in comparisons])
    axes.axvline(0, color="0.3", linewidth=0.6, zorder=0)
    for y, each in enumerate(comparisons):
        for seed, difference in each.differences().items():
            if any(seed in seeds for seeds in each.failed):
                axes.plot(
                    difference, y - 0.15, "x", color=WARNING_COLOUR, label="one seed, on which a\nrun failed to learn"
                )
            else:
                axes.plot(difference, y - 0.15, "o", color=SEED, markersize=3.5, label="one seed")
    if len(known := rows.dropna(subset="low")):
        look: dict[str, Any] = {"fmt": "s", "color": MEAN, "markersize": 4.5, "capsize": 3, "label": WITH_INTERVAL}
        axes.errorbar(known.difference, known.index + 0.1, xerr=(known.high - known.low) / 2, **look)
    places = [f", on {name}" if rows.dataset.nunique() > 1 else "" for name in rows.dataset]
    axes.set_yticks(rows.index, rows.model + "\n− " + rows.baseline + places)
    axes.set(xlabel="Difference in accuracy on clean images (points)", ylim=(len(rows) - 0.5, -0.5))
    sheet.legend()
    return sheet


def of_measurement(results: Results, stem: Path, *, pairs: Sequence[Sequence[str]]) -> None:
    (name,) = results.inputs.measurements
    table = results.measured(name, failed_too=True)
    values, summary = summarise(table, name, results.inputs.measurements[name].summary, ["model", "seed"])
    if taken := sorted({"baseline", "difference", "low", "high", "n", "runs_failed"} & set(summary.by)):
        raise UserError(f"The measurement {name} goes by a column {taken[0]!r}. Rename it: its comparison has its own.")
    failed = [(run.model, run.seed) for run in results.failed]
    by_pair = {tuple(pair): paired_differences(values, summary.by, pair, results.pretrained, failed) for pair in pairs}
    if (numbers := stacked(by_pair.values())).empty:
        blank(results, stem, f"The two models of no pair have numbers of {name} in common.")
        return
    notes = [*notes_of(results, failed_count=True), summary.about, PAIRED]
    notes += [f"{' and '.join(pair)} have no number in common." for pair, rows in by_pair.items() if rows.empty]
    if numbers.runs_failed.any():
        notes.append(f"{FAILED} This pair includes a run that failed to learn.")
    with_numbers = set(zip(values.model[values.value.notna()], values.seed[values.value.notna()], strict=True))
    warnings = warnings_of(results) + [
        f"LEFT OUT: seed {seed} of {model}, which failed to learn and has no number of {name}."
        for model, seed in failed
        if (model, seed) not in with_numbers
    ]
    _measurement_picture(results, name, numbers, summary).save_picture(stem, warnings, notes)
    write_text(stem.with_suffix(".csv"), results.labelled(numbers).to_csv(index=False))


def _measurement_picture(results: Results, name: str, numbers: pd.DataFrame, summary: Summary) -> Sheet:
    """A panel for each quantity, in which each row of the summary has a mark for each pair."""
    has_failed = numbers.groupby(["model", "baseline"]).runs_failed.transform("any")
    names = numbers.model + " − " + numbers.baseline + has_failed.map({True: f" {FAILED}", False: ""})
    numbers = numbers.assign(title=titles(numbers, summary), pair=names)
    rows, pairs = list(dict.fromkeys(numbers.title)), list(dict.fromkeys(numbers.pair))
    sheet = Sheet(
        results, f"Paired differences in {name}", height=min(1.3 + len(rows) * (0.14 + 0.07 * len(pairs)), 30)
    )
    panels, _ = sheet.grid(numbers.quantity.nunique(), min(numbers.quantity.nunique(), 3), sharey=True)
    for axes, (quantity, own) in zip(panels, numbers.groupby("quantity", sort=False), strict=True):
        axes.axvline(0, color="0.3", linewidth=0.6, zorder=0)
        for (pair, is_alone), marks in own.groupby(["pair", own.low.isna()], sort=False):
            y = marks.title.map(rows.index) + 0.7 * ((pairs.index(pair) + 0.5) / len(pairs) - 0.5)
            look = {"fmt": "osD^v"[pairs.index(pair) % 5], "color": sheet.styles[marks.model.iloc[0]]["color"]}
            look |= {"label": f"{pair}, no interval", "fillstyle": "none"} if is_alone else {"label": pair}
            axes.errorbar(marks.difference, y, xerr=(marks.high - marks.low) / 2, markersize=3.5, **look)
        axes.set_yticks(range(len(rows)), rows, parse_math=False)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_xlabel(f"Difference in\n{str(quantity).replace('_', ' ')}", parse_math=False)
        axes.locator_params(axis="x", nbins=4)
    sheet.legend()
    return sheet
