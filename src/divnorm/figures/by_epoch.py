"""Any measurement over the epochs that were kept."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from divnorm.analysis.cue_conflict import shape_bias
from divnorm.analysis.layers import ACTIVATIONS
from divnorm.figures.curves import band, mean_and_error, whole_numbers
from divnorm.figures.sheet import Sheet, blank
from divnorm.results.reader import Results, counted

POINT = ["model", "seed", "epoch"]
ADDED = [*POINT, "run"]
MOST_PANELS = 24


class Trend(NamedTuple):
    """A measurement's rows come down to one number a panel: the mean of `value` over those that `keep` leaves."""

    value: str
    panel: str  # its title, with columns in braces
    about: str
    keep: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows


def _at_relus(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.kind.isin(ACTIVATIONS)]


def _pooled_bias(rows: pd.DataFrame) -> pd.DataFrame:
    biases = rows.groupby(POINT, sort=False)[["response", "shape", "texture"]].apply(
        lambda run: 100 * shape_bias(run.response, run["shape"], run.texture).bias
    )
    return biases.rename("percent").reset_index()


TRENDS = {
    "gini": Trend("gini", "Layer {layer}", "The Gini index after each ReLU.", _at_relus),
    "activity": Trend("layer_mean", "Layer {layer}", "The mean probability that a unit is active."),
    "correlation": Trend(
        "correlation",
        "Layer {layer}",
        "The correlation of neighbouring filters.",
        lambda rows: rows[rows.distance == 1],
    ),
    "correlation_by_filter": Trend(
        "correlation",
        "Layer {layer}",
        "The correlation of filters up to 3 channels apart.",
        lambda rows: rows[rows.band == "near"],
    ),
    "filters": Trend(
        "weight",
        "{channel}",
        "The mean magnitude of the first 25 filters' weights.",
        lambda rows: rows.assign(weight=rows.weight.abs()),
    ),
    "radial_power": Trend("power", "Frequency {frequency}", "The mean power of the first layer's filters."),
    "circular_variance": Trend("circular_variance", "{channel}", "The mean over the first layer's filters."),
    "attacks": Trend(
        "accuracy",
        "{attack}, {norm}",
        "Accuracy (%), as a mean over the values of ε above 0.",
        lambda rows: rows[rows.epsilon > 0],
    ),
    "shape_bias": Trend("percent", "All stimuli", "Shape decisions among those for shape or texture.", _pooled_bias),
    "manifolds_relu": Trend("capacity", "Layer {layer}", "Mean-field capacity at each ReLU."),
    "manifolds_other": Trend("capacity", "{operation}", "Mean-field capacity."),
    "manifolds_simulated": Trend("capacity", "Layer {layer}", "Simulated capacity, of the samples that gave one."),
}


def draw(results: Results, stem: Path) -> None:
    (name,) = results.request.measurements
    table = results.by_epoch(name)
    table = table if table.empty else table[~table.model.isin(results.pretrained)]
    values, label, about = (_of_ours if name in TRENDS else _of_any)(table, name) if len(table) else (table, "", "")
    if values.empty:
        blank(results, stem, f"The measurement {name} has no numbers for these runs.")
        return
    per_run = values.groupby(["panel", *POINT], sort=False).value.mean().reset_index()
    numbers = mean_and_error(per_run, ["panel", "model", "epoch"], "value")

    count = numbers.panel.nunique()
    sheet = Sheet(results, f"{name} during training", height=1.9 if count > 3 else 2.6)
    columns = min(count, 3) if count <= 6 else 4
    panels, spare = sheet.grid(count, columns)
    for axes, (title, rows) in zip(panels, numbers.groupby("panel", sort=False), strict=True):
        for model, curve in rows.groupby("model", sort=False):
            band(axes, curve.epoch, curve, label=model, **sheet.styles[model])
        axes.set_title(title, parse_math=False)
        whole_numbers(axes, 4)
    for axes in panels[-columns:]:
        axes.set_xlabel("Epoch")
    for axes in panels[::columns]:
        axes.set_ylabel(label)
    sheet.legend(inside=spare)
    notes = [about, "Means over the runs that learned; bands are standard errors, where there are several."]
    asked = results.request.keep_epochs
    if 0 in asked and not results.is_of_filters:
        notes.append("At epoch 0, any batch norm has the statistics of a sample of training images.")
    lengths = [(run, results.records[run.id].epochs_completed) for run in results.learned]
    if lacking := sum(len(run.epochs) < sum(epoch < length for epoch in asked) for run, length in lengths):
        notes.append(f"{counted(lacking, 'run')} did not keep all of the epochs that the study asks for.")
    sheet.save(stem, numbers, notes)


def _of_ours(table: pd.DataFrame, name: str) -> tuple[pd.DataFrame, str, str]:
    trend = TRENDS[name]
    rows = trend.keep(table)
    titles = [trend.panel.format(**row) for row in rows.to_dict("records")]
    return rows.assign(panel=titles, value=rows[trend.value].astype(float)), trend.value.replace("_", " "), trend.about


def _of_any(table: pd.DataFrame, _name: str) -> tuple[pd.DataFrame, str, str]:
    """A user's. Its fractions are the values, and its text and whole numbers say which row is which."""
    own = table.drop(columns=ADDED)
    measured = list(own.select_dtypes("floating")) or list(own.select_dtypes("number"))[-1:]
    keys = [column for column in own if column not in measured and (table.groupby(POINT)[column].nunique() > 1).any()]
    if keys and len(own[keys].drop_duplicates()) * len(measured) > MOST_PANELS:
        keys = []
    rows = [
        {
            **{name: row[name] for name in POINT},
            "panel": ", ".join([column, *(f"{key} {row[key]}" for key in keys)]),
            "value": row[column],
        }
        for column in measured
        for row in table.to_dict("records")
    ]
    return pd.DataFrame(rows), "", "Where a run has several rows for a panel, it counts with their mean."
