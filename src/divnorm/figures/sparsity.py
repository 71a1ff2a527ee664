"""Figures 6 and 17 to 19: the Gini index after every operation, and how often units are active."""

from pathlib import Path

from divnorm.figures.curves import band, mean_and_error, mean_over_seeds
from divnorm.figures.operation_axis import OperationAxis
from divnorm.figures.sheet import Sheet
from divnorm.results.notes import counted
from divnorm.results.reader import Results
from divnorm.spec.families import by_family

SIGNED = {"abs": "count by their magnitude", "shift": "are shifted by their minimum"}


def gini(results: Results, stem: Path) -> None:
    table = results.measured("gini")
    numbers, note = mean_over_seeds(results, table, ["model", "operation", "layer", "kind"], "gini", "images")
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


def activity(results: Results, stem: Path) -> None:
    table = results.measured("activity").assign(percent=lambda rows: 100 * rows.share)
    numbers = mean_and_error(table, ["model", "layer", "operation", "low", "high"], "percent")
    numbers = numbers.merge(table.groupby(["model", "layer"], as_index=False).layer_mean.mean())

    sheet = Sheet(results, "Probability that a unit is active", height=1.9)
    panels, spare = sheet.grid(numbers.layer.nunique(), 4)
    for axes, (layer, rows) in zip(panels, numbers.groupby("layer"), strict=True):
        for model, curve in rows.groupby("model", sort=False):
            band(axes, (curve.low + curve.high) / 2, curve, label=model, **sheet.styles[model])
            mark = {"color": sheet.styles[model]["color"], "transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(curve.layer_mean.iloc[0], 0.98, "v", markersize=4, **mark)
        axes.set(
            title=f"Layer {layer}{' (linear)' if rows.operation.str.startswith('hidden').all() else ''}",
            xlim=(0, 1),
            ylim=(0, None),
            xticks=[0, 0.5, 1],
        )
    for axes in panels[-4:]:
        axes.set_xlabel("Share of images")
    for axes in panels[::4]:
        axes.set_ylabel("Units (%)")
    sheet.legend(inside=spare)
    notes = [
        f"The share of {counted(table.images.max(), 'validation image')} on which a unit is above zero after its "
        f"layer's ReLU and normalizations, in {table.low.nunique()} bins. Triangles mark the means.",
        "Means over the runs that learned; bands are standard errors, where there are several.",
    ]
    sheet.save(stem, numbers, notes)
