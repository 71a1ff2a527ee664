"""How strongly each layer learns to divide: α and β by epoch."""

from itertools import product
from pathlib import Path

from divnorm.figures.curves import band, mean_and_error, whole_numbers
from divnorm.figures.sheet import Sheet, blank
from divnorm.nn.architecture import BLOCKS
from divnorm.results.reader import Results, stacked

SYMBOLS = {"alpha": "α", "beta": "β"}
NOTES = [
    "Means over the runs that learned; bands are standard errors, where there are several.",
    "Values as the layer uses them, after its lower bounds. Only blocks with exactly one divisive layer are shown.",
]


def by_epoch(results: Results, stem: Path) -> None:
    history = results.histories()
    tables = [
        mean_and_error(history.dropna(subset=column), ["model", "epoch"], column).assign(layer=block, parameter=name)
        for name, block in product(SYMBOLS, BLOCKS)
        if (column := f"block{block}_{name}") in history
    ]
    if not tables:
        blank(results, stem, "No block here has exactly one divisive layer.")
        return
    numbers = stacked(tables)
    sheet = Sheet(results, "The learned α and β", height=3.2)
    panels = sheet.panels(len(SYMBOLS), len(BLOCKS), sharex=True, sharey="row")
    for axes, (name, block) in zip(panels.flat, product(SYMBOLS, BLOCKS), strict=True):
        own = numbers[(numbers.parameter == name) & (numbers.layer == block)]
        for model, curve in own.groupby("model", sort=False):
            band(axes, curve.epoch, curve, label=model, marker=None, **sheet.styles[str(model)])
        axes.set(title=f"Layer {block}" if name == "alpha" else "", xlabel="Epoch", ylabel=SYMBOLS[name])
        whole_numbers(axes, 2 if sheet.is_narrow else 4)
        axes.label_outer()
    sheet.legend()
    sheet.save(stem, numbers, NOTES)
