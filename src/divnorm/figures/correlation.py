"""Figures 28 to 30: correlation of filters against their distance along the channels."""

from pathlib import Path

from matplotlib.ticker import ScalarFormatter

from divnorm.figures.curves import band, mean_over_seeds
from divnorm.figures.sheet import Sheet, label_edges
from divnorm.results.reader import Results

LABELS = {"pearson": "Pearson correlation", "cosine": "Cosine"}


def by_distance(results: Results, stem: Path) -> None:
    table = results.measured("correlation")
    numbers, note = mean_over_seeds(results, table, ["model", "layer", "distance"], "correlation", "pairs")

    sheet = Sheet(results, "Correlation between filters, by their distance", height=2.0)
    panels, spare = sheet.grid(numbers.layer.nunique(), 3)
    for axes, (layer, rows) in zip(panels, numbers.groupby("layer"), strict=True):
        axes.axhline(0, color="0.8", linewidth=0.6)
        for model, curve in rows.groupby("model", sort=False):
            band(axes, curve.distance, curve, label=model, marker=None, linewidth=0.9, **sheet.styles[model])
        axes.set(title=f"Layer {layer}", xlabel="Distance (channels)", xscale="log")
        axes.set_xticks([tick for tick in (1, 3, 10, 30, 100, 300) if tick <= rows.distance.max()])
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.minorticks_off()
    label_edges(panels, y=LABELS[results.inputs.measurements["correlation"].settings["kind"]])
    sheet.legend(inside=spare)
    sheet.save(stem, numbers, [note, "The largest distances have the fewest pairs."])
