"""Figures 17 to 19: how often each layer's units are active."""

from pathlib import Path

from divnorm.figures.curves import band, mean_and_error
from divnorm.figures.sheet import Sheet
from divnorm.results.notes import counted
from divnorm.results.reader import Results


def distributions(results: Results, stem: Path) -> None:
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
