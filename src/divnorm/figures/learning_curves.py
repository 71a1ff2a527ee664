"""Figure 1: accuracy by epoch."""

from pathlib import Path

from divnorm.figures.curves import band, mean_and_error, whole_numbers
from divnorm.figures.sheet import Sheet, blank, label_edges
from divnorm.results.notes import about_training_accuracy
from divnorm.results.reader import Results
from divnorm.results.record import AUGMENTED, CLEAN
from divnorm.results.scores import ABOUT_AUGMENTED, ONLY_CLEAN_HISTORY, has_augmented_history

# Each panel's `split` in the CSV file, its column in history.csv, and its title.
PANELS = {
    "validation_augmented": (AUGMENTED, "Validation, augmented"),
    "validation": (CLEAN, "Validation, clean"),
    "training": ("training_accuracy", "Training"),
}


def by_model(results: Results, stem: Path) -> None:
    if (history := results.histories().query("epoch > 0")).empty:
        blank(results, stem, "No model here was trained in this study.")
        return
    notes = ["Means over the runs that learned; bands are standard errors, where there are several."]
    splits = list(PANELS)
    if has_augmented_history(results):
        notes.append(f"{ABOUT_AUGMENTED} Every epoch is scored on the same draw.")
    else:
        splits.remove("validation_augmented")
        if any(record.validation_accuracy_augmented is not None for record in results.records.values()):
            notes.append(ONLY_CLEAN_HISTORY)
    history = history.rename(columns={PANELS[split][0]: split for split in splits})
    history = history.melt(["model", "epoch"], splits, var_name="split", value_name="accuracy")
    numbers = mean_and_error(history, ["split", "model", "epoch"], "accuracy")

    sheet = Sheet(results, "Accuracy during training", height=2.7)
    panels, _ = sheet.grid(len(splits), len(splits), narrow=1, sharey=True)
    for axes, split in zip(panels, splits, strict=True):
        for model, curve in numbers[numbers.split == split].groupby("model", sort=False):
            band(axes, curve.epoch, curve, label=model, **sheet.styles[model])
        axes.set_title(PANELS[split][1])
        whole_numbers(axes, most=16 // len(splits))
    label_edges(panels, "Epoch", "Top-1 accuracy (%)")
    sheet.legend()
    sheet.save(stem, numbers, [*notes, *about_training_accuracy(results)])
