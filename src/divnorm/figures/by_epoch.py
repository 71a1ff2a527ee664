"""Any measurement over the epochs that were kept."""

from pathlib import Path

from divnorm.figures.curves import band, mean_and_error, whole_numbers
from divnorm.figures.sheet import Sheet, blank, label_edges
from divnorm.results.notes import counted
from divnorm.results.reader import Results
from divnorm.results.summary import summarise, titles


def draw(results: Results, stem: Path) -> None:
    (name,) = results.inputs.measurements
    table = results.by_epoch(name)
    table = table if table.empty else table[~table.model.isin(results.pretrained)]
    values, summary = summarise(table, name, results.inputs.measurements[name].summary, ["model", "seed", "epoch"])
    if values.empty:
        blank(results, stem, f"The measurement {name} has no numbers for these runs.")
        return
    has_one_value = len(summary.value) == 1
    values["panel"] = [
        ", ".join(filter(None, [None if has_one_value and title else quantity, title]))
        for quantity, title in zip(values.quantity, titles(values, summary), strict=True)
    ]
    numbers = mean_and_error(values, ["panel", "model", "epoch"], "value")
    label, about = summary.value[0].replace("_", " ") if has_one_value else "", summary.about

    count = numbers.panel.nunique()
    sheet = Sheet(results, f"{name} during training", height=1.9 if count > 3 else 2.6)
    panels, spare = sheet.grid(count, min(count, 3) if count <= 6 else 4)
    for axes, (title, rows) in zip(panels, numbers.groupby("panel", sort=False), strict=True):
        for model, curve in rows.groupby("model", sort=False):
            band(axes, curve.epoch, curve, label=model, **sheet.styles[model])
        axes.set_title(title, parse_math=False)
        whole_numbers(axes, 4)
    label_edges(panels, "Epoch", label)
    sheet.legend(inside=spare)
    notes = [about, "Means over the runs that learned; bands are standard errors, where there are several."]
    asked = results.inputs.keep_epochs
    if 0 in asked and not results.is_of_weights:
        notes.append("At epoch 0, any batch norm has the statistics of a sample of training images.")
    lengths = [(run, results.records[run.id].epochs_completed) for run in results.learned]
    if lacking := sum(len(run.epochs) < sum(epoch < length for epoch in asked) for run, length in lengths):
        notes.append(f"{counted(lacking, 'run')} did not keep all of the epochs that the study asks for.")
    sheet.save(stem, numbers, notes)
