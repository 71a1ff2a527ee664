"""From a measurement's rows to a few numbers for each run, which comparisons and figures by epoch show."""

from pkgutil import resolve_name

import pandas as pd

from divnorm.analysis.cue_conflict import shape_bias
from divnorm.errors import UserError, suggestion
from divnorm.results.inputs import Summary
from divnorm.results.reader import stacked

MOST_GUESSED = 24  # numbers for each run


def summarise(table: pd.DataFrame, name: str, summary: Summary | None, runs: list[str]) -> tuple[pd.DataFrame, Summary]:
    """A `value` for each run, `quantity` and value of the summary's columns. The columns `runs` tell the runs apart.

    A measurement that states no summary gets a guess, which is returned too.
    """
    if table.empty:
        return pd.DataFrame(), summary or Summary(value=[])
    summary = summary or _guess(table, runs)
    if summary.derive:
        derive = resolve_name(summary.derive)
        table = stacked(
            derive(rows).assign(**dict(zip(runs, run, strict=True))) for run, rows in table.groupby(runs, sort=False)
        )
    if summary.where:
        table = table.query(summary.where)
    for column in (*summary.value, *summary.by):
        if column not in table:
            raise UserError(f"The measurement {name} has no column {column!r}. {suggestion(column, table.columns)}")
    if text := [column for column in summary.value if not pd.api.types.is_numeric_dtype(table[column])]:
        raise UserError(
            f"The column {text[0]!r} of the measurement {name} is its `value`, but holds no numbers. Set `value` to a "
            "column of numbers."
        )
    if taken := sorted({"quantity", "value"} & set(summary.by)):
        raise UserError(
            f"The measurement {name} is grouped by a column {taken[0]!r}. Rename it, since divnorm adds a column of "
            "that name."
        )
    means = table.groupby([*runs, *summary.by], sort=False, dropna=False)[summary.value].mean()
    values = stacked(
        means[column].astype(float).rename("value").reset_index().assign(quantity=column) for column in summary.value
    )
    return values, summary


def titles(values: pd.DataFrame, summary: Summary) -> list[str]:
    """For each row, its values of the summary's columns in words.

    >>> titles(pd.DataFrame({"layer": [1], "norm": ["l2"]}), Summary(value=["x"], by=["layer", "norm"]))
    ['layer 1, l2']
    """
    return [
        ", ".join(row[column] if isinstance(row[column], str) else f"{column} {row[column]:g}" for column in summary.by)
        for row in values.to_dict("records")
    ]


def _guess(table: pd.DataFrame, runs: list[str]) -> Summary:
    """Fractions are the values, and text and whole numbers say which row is which."""
    own = table.drop(columns=[*runs, "run"])
    value = list(own.select_dtypes("floating")) or list(own.select_dtypes("number"))[-1:]
    by = [column for column in own if column not in value and (table.groupby(runs)[column].nunique() > 1).any()]
    is_few = not by or len(own[by].drop_duplicates()) * len(value) <= MOST_GUESSED
    return Summary(
        value=value,
        by=by if is_few else [],
        about="Where a run has several rows for a number, it counts with their mean.",
    )


def magnitudes(filters: pd.DataFrame) -> pd.DataFrame:
    return filters.assign(magnitude=filters.weight.abs())


def pooled_shape_bias(decisions: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"percent": [100 * shape_bias(decisions.response, decisions["shape"], decisions.texture).bias]})
