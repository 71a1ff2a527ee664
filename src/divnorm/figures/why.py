"""What each lesion and each trained control does to accuracy and to the Gini index, paired by seed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from divnorm.figures.forest import Forest
from divnorm.figures.sheet import Sheet, blank
from divnorm.files import write_text
from divnorm.results.comparison import FAILED, PAIRED
from divnorm.results.notes import notes_of, warnings_of
from divnorm.results.paired import mean_differences, paired_by_seed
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
    "Dots are seeds, and squares are means with their intervals. On a wide figure, each mean is also written out. "
    "Accuracy is on clean validation images. Each Gini index is a mean over the layers that both models have; "
    "higher is sparser."
)
Pair = Sequence[str]


def draw(results: Results, stem: Path, *, pairs: Sequence[Pair]) -> None:
    failed = [(run.model, run.seed) for run in results.inputs.runs if results.records[run.id].status != "learned"]
    gini = results.measured("gini", failed_too=True)
    known = [pair for pair in pairs if set(pair) <= results.traits.keys()]
    seeds = stacked(paired_by_seed(_values(results, gini, pair), [], pair, failed=failed) for pair in known)
    if seeds.empty or (numbers := mean_differences(seeds, [])).empty:
        blank(results, stem, "No lesion or control has a seed in common with its baseline.")
        return
    numbers.insert(0, "kind", ["lesion" if model in results.lesions else "control" for model in numbers.model])
    notes = [*notes_of(results, failed_count=True), ABOUT, PAIRED]
    if numbers.runs_failed.any():
        notes.append(f"{FAILED} This pair includes a run that failed to learn or overflows. Its seed is a cross.")
    _picture(results, numbers, seeds).save_picture(stem, warnings_of(results), notes)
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


def _picture(results: Results, numbers: pd.DataFrame, seeds: pd.DataFrame) -> Sheet:
    """Lesions can cost tens of points and controls tenths, so each kind has axes of its own."""
    has_failed = numbers.groupby(["model", "baseline"]).runs_failed.transform("any")
    marks = has_failed.map({True: f" {FAILED}", False: ""})
    numbers = numbers.assign(row=numbers.model + "\n− " + numbers.baseline + marks)
    seeds = seeds.merge(numbers[["model", "baseline", "quantity", "kind", "row"]])
    sheet = Sheet(results, "Differences under lesions and controls", height=1)
    forests = {kind: Forest(sheet, own.row) for kind, own in numbers.groupby("kind", sort=False)}
    heights = [0.15 + forest.height for forest in forests.values()]
    sheet.figure.set_figheight(0.6 + 0.6 * len(forests) + sum(heights))
    panels = sheet.panels(len(forests), len(QUANTITIES), sharey="row", height_ratios=heights)
    for row, (kind, forest) in zip(panels, forests.items(), strict=True):
        for axes, (quantity, (label, number_format)) in zip(row, QUANTITIES.items(), strict=True):
            means, own = (table[(table.kind == kind) & (table.quantity == quantity)] for table in (numbers, seeds))
            forest.frame(axes)
            forest.one_pair_in_each_row(axes, means, own)
            for name, mean in () if sheet.is_narrow else zip(means.row, means.difference, strict=True):
                text, y = format(mean, number_format).replace("-", "−"), forest.rows.index(name)
                axes.text(1.03, y, text, transform=axes.get_yaxis_transform(), va="center", fontsize=7)
            axes.locator_params(axis="x", nbins=3)
            axes.set_xlabel(label)
        row[0].set_ylabel("Lesions" if kind == "lesion" else "Trained controls")
    return sheet
