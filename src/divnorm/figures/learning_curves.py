"""Figure 1: accuracy by epoch."""

from pathlib import Path

from divnorm.figures.curves import band, mean_and_error, whole_numbers
from divnorm.figures.sheet import Sheet, blank
from divnorm.results.notes import about_training_accuracy
from divnorm.results.reader import Results

SPLITS = ("validation", "training")


def by_model(results: Results, stem: Path) -> None:
    history = results.histories().query("epoch > 0").rename(columns={f"{split}_accuracy": split for split in SPLITS})
    if history.empty:
        blank(results, stem, "No model here was trained in this study.")
        return
    history = history.melt(["model", "epoch"], SPLITS, var_name="split", value_name="accuracy")
    numbers = mean_and_error(history, ["split", "model", "epoch"], "accuracy")

    sheet = Sheet(results, "Accuracy during training", height=2.9)
    for axes, split in zip(sheet.panels(1, 2, sharey=True).flat, SPLITS, strict=True):
        for model, curve in numbers[numbers.split == split].groupby("model", sort=False):
            band(axes, curve.epoch, curve, label=model, **sheet.styles[model])
        axes.set(title=split.capitalize(), xlabel="Epoch", ylabel="Top-1 accuracy (%)")
        whole_numbers(axes)
        axes.label_outer()
    sheet.legend()
    sheet.save(
        stem,
        numbers,
        [
            "Means over the runs that learned; bands are standard errors, where there are several.",
            *about_training_accuracy(results),
        ],
    )
