"""Differences between two models, paired by seed, as a table and a picture: in accuracy, or in any measurement."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.errors import UserError
from divnorm.figures.forest import Forest
from divnorm.figures.sheet import Sheet, blank
from divnorm.files import write_text
from divnorm.results.comparison import FAILED, METHOD, PAIRED, Comparison, table_of
from divnorm.results.inputs import FigureInputs, Summary
from divnorm.results.notes import notes_of, warnings_of
from divnorm.results.paired import mean_differences, paired_by_seed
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
    means = pd.DataFrame([each.row() for each in comparisons])
    means["row"] = (
        means.model + "\n− " + means.baseline + (", on " + means.dataset if means.dataset.nunique() > 1 else "")
    )
    seeds = stacked(each.seeds().assign(row=row) for each, row in zip(comparisons, means.row, strict=True))
    sheet = Sheet(results, TITLE, height=1)
    forest = Forest(sheet, means.row, least_height=0.38)
    sheet.figure.set_figheight(1.1 + forest.height)
    axes = sheet.panels(1, 1)[0, 0]
    forest.frame(axes)
    forest.one_pair_in_each_row(axes, means, seeds)
    axes.set_xlabel("Difference in accuracy on clean images (points)")
    sheet.legend()
    return sheet


def of_measurement(results: Results, stem: Path, *, pairs: Sequence[Sequence[str]]) -> None:
    (name,) = results.inputs.measurements
    table = results.measured(name, failed_too=True)
    values, summary = summarise(table, name, results.inputs.measurements[name].summary, ["model", "seed"])
    if taken := sorted({"baseline", "difference", "low", "high", "n", "runs_failed"} & set(summary.by)):
        raise UserError(f"The measurement {name} goes by a column {taken[0]!r}. Rename it: its comparison has its own.")
    failed = [(run.model, run.seed) for run in results.failed]
    by_pair = {
        tuple(pair): mean_differences(paired_by_seed(values, summary.by, pair, results.pretrained, failed), summary.by)
        for pair in (pairs if len(values) else ())
    }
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
    numbers = numbers.assign(row=titles(numbers, summary), pair=names)
    sheet, count = Sheet(results, f"Paired differences in {name}", height=1), numbers.quantity.nunique()
    colours = {pair: sheet.styles[model]["color"] for pair, model in zip(names, numbers.model, strict=True)}
    forest = Forest(sheet, numbers.row, least_height=0.14 + 0.07 * len(colours))
    sheet.figure.set_figheight(min(1.3 + forest.height, 30))
    panels, _ = sheet.grid(count, min(count, 2 if sheet.is_narrow else 3), sharey=True)
    for axes, (quantity, own) in zip(panels, numbers.groupby("quantity", sort=False), strict=True):
        forest.frame(axes)
        forest.all_pairs_in_each_row(axes, own, colours)
        axes.set_xlabel(f"Difference in\n{str(quantity).replace('_', ' ')}", parse_math=False)
        axes.locator_params(axis="x", nbins=4)
    sheet.legend()
    return sheet
