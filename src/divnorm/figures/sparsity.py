"""Figure 6: the Gini index after every operation."""

from pathlib import Path

from divnorm.figures.curves import summarise
from divnorm.figures.operation_axis import OperationAxis
from divnorm.figures.sheet import Sheet
from divnorm.results.notes import counted
from divnorm.results.reader import Results
from divnorm.spec.families import by_family

SIGNED = {"abs": "count by their magnitude", "shift": "are shifted by their minimum"}


def gini(results: Results, stem: Path) -> None:
    table = results.measured("gini")
    numbers, note = summarise(results, table, ["model", "operation", "layer", "kind"], "gini", "images")
    families = {
        title: models for title, models in by_family(results.traits).items() if numbers.model.isin(models).any()
    }

    sheet = Sheet(results, "Sparsity after each operation", height=0.5 + 2.0 * len(families))
    panels = sheet.panels(len(families), 2, sharey="col", width_ratios=[7, 1])
    for (axes, last), (family, models) in zip(panels, families.items(), strict=True):
        rows = numbers[numbers.model.isin(models)]
        axis = OperationAxis(rows)
        for model, curve in rows.groupby("model", sort=False):
            axis.plot(axes, model, curve, sheet.styles[model])
            end = curve.iloc[-1]
            last.errorbar(
                models.index(model), end["mean"], end["sem"], fmt="o", markersize=4, color=sheet.styles[model]["color"]
            )
        last.set(title="Last ReLU", xticks=[], xlim=(-0.7, len(models) - 0.3))
        axis.decorate(axes)
        axes.set_title(family, pad=11)
        axes.set_ylabel("Gini index (1 is sparsest)")
    axes.set_xlabel(f"Operation, in layers 1 to {rows.layer.max()}")
    sheet.legend(*OperationAxis.legend_entries())
    signed = SIGNED[results.inputs.measurements["gini"].settings["signed"]]
    images = counted(table.images.max(), "validation image")
    about = f"Over a layer's units, for each of {images}; signed outputs {signed}."
    sheet.save(stem, numbers, [note, about])
