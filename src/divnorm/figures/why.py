"""What each lesion and each trained control does to accuracy and to the Gini index, paired by seed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from divnorm.figures.effect import MEAN, SEED
from divnorm.figures.sheet import Sheet, blank
from divnorm.files import write_text
from divnorm.results.comparison import FAILED, PAIRED, paired_differences
from divnorm.results.notes import notes_of, warnings_of
from divnorm.results.reader import Results, stacked
from divnorm.tracing.layers import ACTIVATIONS

# Each quantity's label, and the format of its numbers.
QUANTITIES = {
    "accuracy": ("Accuracy\n(points)", "+.1f"),
    "gini_after_relus": ("Gini index\nafter the ReLUs", "+.3f"),
    "gini_after_divisive": ("Gini index after the\ndivisive layers", "+.3f"),
}
KINDS = {"gini_after_relus": ACTIVATIONS, "gini_after_divisive": ("divisive", "square")}
ABOUT = (
    "Dots are seeds, and squares are means with their intervals. Each mean is also written to the right of its panel. "
    "Accuracy is on clean validation images. Each Gini index is a mean over the layers that both models have; "
    "higher is sparser."
)
Pair = Sequence[str]


def draw(results: Results, stem: Path, *, pairs: Sequence[Pair]) -> None:
    failed = [(run.model, run.seed) for run in results.inputs.runs if results.records[run.id].status != "learned"]
    gini = results.measured("gini", failed_too=True)
    values = {tuple(pair): _values(results, gini, pair) for pair in pairs if set(pair) <= results.traits.keys()}
    if (numbers := stacked(paired_differences(own, [], pair, failed=failed) for pair, own in values.items())).empty:
        blank(results, stem, "No lesion or control has a seed in common with its baseline.")
        return
    numbers.insert(0, "kind", ["lesion" if model in results.lesions else "control" for model in numbers.model])
    notes = [*notes_of(results, failed_count=True), ABOUT, PAIRED]
    if numbers.runs_failed.any():
        notes.append(f"{FAILED} This pair includes a run that failed to learn or overflows.")
    _picture(results, numbers, values).save_picture(stem, warnings_of(results), notes)
    write_text(stem.with_suffix(".csv"), results.labelled(numbers).to_csv(index=False))


def _values(results: Results, gini: pd.DataFrame, pair: Pair) -> pd.DataFrame:
    """The `value` of each `quantity`, for each `model` of the pair and each `seed`."""
    rows = [
        (run.model, run.seed, "accuracy", results.records[run.id].validation_accuracy)
        for run in results.inputs.runs
        if run.model in pair
    ]
    rows += _mean_ginis(gini[gini.model.isin(pair)], pair) if len(gini) else ()
    return pd.DataFrame(rows, columns=["model", "seed", "quantity", "value"]).astype({"value": float})


def _mean_ginis(gini: pd.DataFrame, pair: Pair) -> Iterator[tuple[Any, ...]]:
    for quantity, kinds in KINDS.items():
        own = gini[gini.kind.isin(kinds)]
        shared = set.intersection(*(set(own.layer[own.model == model]) for model in pair))
        for (model, seed), rows in own[own.layer.isin(shared)].groupby(["model", "seed"]):
            yield model, seed, quantity, rows.gini.mean(skipna=False)


def _picture(results: Results, numbers: pd.DataFrame, values: dict[tuple[str, ...], pd.DataFrame]) -> Sheet:
    """Lesions can cost tens of points and controls tenths, so each kind has axes of its own."""
    kinds = dict(list(numbers.groupby("kind", sort=False)))
    pairs = {kind: list(dict.fromkeys(zip(own.model, own.baseline, strict=True))) for kind, own in kinds.items()}
    heights = [0.5 + len(own) for own in pairs.values()]
    sheet = Sheet(results, "Differences under lesions and controls", height=0.6 + 0.5 * len(kinds) + 0.3 * sum(heights))
    panels = sheet.panels(len(kinds), len(QUANTITIES), sharey="row", height_ratios=heights)
    for row, (kind, own) in zip(panels, kinds.items(), strict=True):
        for axes, (quantity, (label, number_format)) in zip(row, QUANTITIES.items(), strict=True):
            for each in own[own.quantity == quantity].to_dict("records"):
                pair = each["model"], each["baseline"]
                by_seed = values[pair].query("quantity == @quantity").pivot(index="seed", columns="model")["value"]
                _mark(axes, pairs[kind].index(pair), each, by_seed[pair[0]] - by_seed[pair[1]], number_format)
            axes.axvline(0, color="0.3", linewidth=0.6, zorder=0)
            axes.locator_params(axis="x", nbins=3)
            axes.tick_params(axis="y", length=0)
            axes.grid(axis="y", color="0.92", linewidth=0.6)
            axes.set(xlabel=label, axisbelow=True)
        marked = set(zip(own.model[own.runs_failed > 0], own.baseline[own.runs_failed > 0], strict=True))
        names = [" − ".join(pair) + f" {FAILED}" * (pair in marked) for pair in pairs[kind]]
        row[0].set_yticks(range(len(names)), [name.replace(" − ", "\n− ") for name in names], parse_math=False)
        row[0].set(ylim=(len(names) - 0.5, -0.5), ylabel="Lesions" if kind == "lesion" else "Trained controls")
    return sheet


def _mark(axes: Axes, y: int, row: dict[Any, Any], by_seed: pd.Series, number_format: str) -> None:
    axes.plot(by_seed, [y - 0.2] * len(by_seed), "o", color=SEED, markersize=3)
    if row["n"] > 1:
        look: dict[str, Any] = {"fmt": "s", "color": MEAN, "markersize": 3.5, "capsize": 2}
        axes.errorbar(row["difference"], y + 0.1, xerr=(row["high"] - row["low"]) / 2, **look)
    text = format(row["difference"], number_format).replace("-", "−")
    axes.text(1.03, y, text, transform=axes.get_yaxis_transform(), va="center", fontsize=7)
