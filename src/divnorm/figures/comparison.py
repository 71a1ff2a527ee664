"""The target `comparison`: paired differences between any two models, as a table and a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.figures.sheet import Sheet
from divnorm.files import write_text
from divnorm.results.comparison import HEADER, METHOD, Comparison
from divnorm.results.reader import Results
from divnorm.results.record import Record
from divnorm.results.request import Request
from divnorm.results.table_files import write_table

TITLE = "Paired differences in accuracy"


def write(stem: Path, *, requests: Mapping[str, Any], pairs: Mapping[str, Sequence[Sequence[str]]]) -> None:
    """Both are by data set."""
    sources = {name: Results(Request(**requests[name])) for name in pairs}
    comparisons, tables = [], []
    for name, results in sources.items():
        comparisons += (own := [_comparison(results, *pair) for pair in pairs[name]])
        tables.append(results.labelled(pd.DataFrame([each.row() for each in own])))
    write_text(stem.with_suffix(".csv"), pd.concat(tables).to_csv(index=False))
    warnings = list(dict.fromkeys(warning for results in sources.values() for warning in results.warnings()))
    notes = [METHOD, *(note for results in sources.values() for note in results.notes())]
    notes += [caveat for each in comparisons for caveat in each.caveats()]
    write_table(stem, f"{TITLE}.", [HEADER, *(each.cells() for each in comparisons)], warnings + notes)
    _picture(next(iter(sources.values())), comparisons).save_picture(stem, warnings, notes)


def _comparison(results: Results, model: str, baseline: str) -> Comparison:
    def by_seed(name: str) -> dict[int, Record]:
        return {run.seed: results.records[run.id] for run in results.request.runs if run.model == name}

    return Comparison(results.request.dataset, model, baseline, by_seed(model), by_seed(baseline))


def _picture(results: Results, comparisons: list[Comparison]) -> Sheet:
    sheet = Sheet(results, TITLE, height=1.3 + 0.38 * len(comparisons))
    axes, rows = sheet.panels(1, 1)[0, 0], pd.DataFrame([each.row() for each in comparisons])
    axes.axvline(0, color="0.3", linewidth=0.6, zorder=0)
    for y, each in enumerate(comparisons):
        values = list(each.differences.values())
        axes.plot(values, [y - 0.15] * len(values), "o", color="#5aa9e6", markersize=3.5, label="one seed")
    reach = (rows.high - rows.low) / 2
    look: dict[str, Any] = {"fmt": "s", "color": "#0f4c9c", "markersize": 4.5, "capsize": 3}
    axes.errorbar(rows.difference, rows.index + 0.1, xerr=reach, label="mean, 95% interval", **look)
    places = [f", on {name}" if rows.dataset.nunique() > 1 else "" for name in rows.dataset]
    axes.set_yticks(rows.index, rows.model + "\n− " + rows.baseline + places)
    axes.set(xlabel="Difference in validation accuracy (points)", ylim=(len(rows) - 0.5, -0.5))
    sheet.legend()
    return sheet
