"""Figure 16: mean-field capacity against the simulated one."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from divnorm.figures.curves import band, summarise
from divnorm.figures.manifold_notes import manifold_notes
from divnorm.figures.sheet import Sheet
from divnorm.results.reader import Results

LARGE_GAP = 1.3
BOUND: dict[str, Any] = {"marker": "v", "markerfacecolor": "none", "markersize": 4, "linestyle": ""}


def compare(results: Results, stem: Path) -> None:
    theory, simulated = results.measured("manifolds_relu"), results.measured("manifolds_simulated")
    # Averaging only the samples that gave a value would overstate the capacity. One bound makes the mean a bound.
    bounded = simulated.upper_bound.notna().groupby([simulated.model, simulated.layer]).transform("any")
    simulated = simulated.assign(capacity=simulated.capacity.fillna(simulated.upper_bound), upper_bound=bounded)
    table = pd.concat([theory.assign(method="mean field", upper_bound=False), simulated.assign(method="simulation")])
    numbers, note = summarise(
        results, table, ["method", "model", "layer", "upper_bound"], "capacity", "samples of images"
    )
    numbers.loc[numbers.upper_bound, "sem"] = float("nan")

    sheet = Sheet(results, "Capacity by mean-field theory and by simulation (classes per feature)", height=2.5)
    scatter, left, right = sheet.panels(1, 3, sharey=True)[0]
    for model, rows in numbers.groupby("model", sort=False):
        style, colour = sheet.styles[model], sheet.styles[model]["color"]
        x, y = (rows[rows.method == method].set_index("layer") for method in ("mean field", "simulation"))
        exact, bound = y.assign(mean=y["mean"].mask(y.upper_bound)), y["mean"].where(y.upper_bound)
        scatter.errorbar(
            x["mean"],
            exact["mean"],
            y["sem"].fillna(0),
            x["sem"].fillna(0),
            "o",
            color=colour,
            elinewidth=0.6,
        )
        scatter.plot(x["mean"], bound, color=colour, **BOUND)
        band(left, x.index, x, label=model, **style)
        band(right, y.index, exact, **style)
        right.plot(y.index, bound, color=colour, **BOUND)
    top = 1.08 * (numbers["mean"] + numbers["sem"].fillna(0)).max() if numbers["mean"].notna().any() else 1
    scatter.axline((0, 0), slope=1, color="black", linewidth=0.6, zorder=0)
    scatter.set(xlabel="Mean-field capacity", ylabel="Simulated capacity", xlim=(0, top), ylim=(0, top))
    for axes, title in ((left, "Mean field"), (right, "Simulation")):
        axes.set(title=title, xlabel="ReLU", ylabel="Capacity", xticks=range(1, 8))
    sheet.legend(*([Line2D([], [], color="0.4", label="upper bound", **BOUND)] if bounded.any() else []))
    trials = results.inputs.measurements["manifolds_simulated"].settings["trials"]
    about = f"{trials} dichotomies at each number of features. The line marks equality."
    means = numbers[~numbers.upper_bound].pivot(index=["model", "layer"], columns="method", values="mean")
    if means.shape[1] == 2 and (gap := (means["mean field"] / means["simulation"]).max()) > LARGE_GAP:
        about += (
            f" Theory gives up to {gap:.1f} times the simulated capacity. It assumes many classes, whose axes are "
            "unrelated to the centres and to each other; the simulation does not."
        )
    sheet.save(stem, numbers, [note, *manifold_notes(results, table), about])
