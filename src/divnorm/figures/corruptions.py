"""Beyond the paper: accuracy under each corruption, relative to clean."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from divnorm.analysis.corruption_levels import LEVELS, MEANINGS
from divnorm.figures.corrupted_example import corrupted, generated_picture
from divnorm.figures.curves import band, mean_and_error
from divnorm.figures.sheet import Sheet, blank
from divnorm.figures.stages import TRAINED, about_stages, by_stage, images_shown
from divnorm.figures.style import REFERENCE
from divnorm.results.notes import counted
from divnorm.results.reader import Results


def by_level(results: Results, stem: Path) -> None:
    if (table := by_stage(results, "corruptions")).empty:
        blank(results, stem, "Not tested: these models do not know the classes of this data set.")
        return
    numbers = mean_and_error(table, ["stage", "model", "corruption", "level"], "relative")
    side, stages = results.records[results.learned[0].id].settings.data.dataset.side, list(table.stage.unique())

    sheet = Sheet(results, "Accuracy under corruption, as a share of the clean accuracy", height=6.2)
    panels = sheet.panels(len(LEVELS[side]), 1 + len(stages), width_ratios=[1.5] + [1] * len(stages))
    for (examples, *row), corruption in zip(panels, LEVELS[side], strict=True):
        _show_examples(examples, side, corruption)
        for axes, stage in zip(row, stages, strict=True):
            axes.axhline(1, label="no loss", **REFERENCE)
            own = numbers[(numbers.stage == stage) & (numbers.corruption == corruption)]
            for model, curve in own.groupby("model", sort=False):
                band(axes, curve.level, curve, label=model, **sheet.styles[model])
            axes.set(xticks=sorted(set(own.level)), ylim=(0, max(1.08, axes.get_ylim()[1])))
        row[0].set_ylabel("Share of clean")
    for top, bottom, stage in zip(panels[0, 1:], panels[-1, 1:], stages, strict=True):
        top.set_title(stage.capitalize())
        bottom.set_xlabel("Level")
    sheet.legend()
    sheet.save(stem, numbers, [*_notes(results, table), *about_stages(table)])


def _show_examples(axes: Axes, side: int, corruption: str) -> None:
    picture, strengths = generated_picture(side), LEVELS[side][corruption]
    pictures = np.stack([picture, *(corrupted(picture, corruption, strength) for strength in strengths)])
    gap = side // 16
    framed = np.pad(pictures, [(0, 0), (0, 0), (gap, gap), (0, 0)], constant_values=1)
    axes.imshow(np.hstack(list(framed)), interpolation="nearest" if side < 64 else "auto")
    labels = ["clean", *(f"{strength:g}" for strength in strengths)]
    axes.set_xticks((np.arange(len(pictures)) + 0.5) * framed.shape[2] - 0.5, labels)
    name = "JPEG" if corruption == "jpeg" else corruption.capitalize()
    axes.set(title=f"{name},\non a generated picture", xlabel=f"Levels 1 to 5: {MEANINGS[corruption]}", yticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _notes(results: Results, table: pd.DataFrame) -> list[str]:
    trained = table[table.stage == TRAINED]
    clean = (trained.accuracy / trained.relative).groupby([trained.model, trained.seed], sort=False).mean()
    means = ", ".join(f"{model} {value:.1f}" for model, value in clean.groupby("model", sort=False).mean().items())
    chance = 100 / len(results.records[results.learned[0].id].data.classes)
    notes = [
        f"The same {counted(images_shown(results, 'corruptions'), 'validation image')} and the same noise for all "
        "models. These corruptions are not ImageNet-C.",
        f"Clean accuracy (%): {means}. Chance is {chance:.3g}, so a worse model has less to lose.",
    ]
    if (table.stage == "untrained").any():
        notes.append("An untrained network is at chance, so its shares only scatter around 1.")
    if lost := len(table[table.relative.isna()].groupby(["run", "stage"])):
        notes.append(f"Left out, with no clean image right: {counted(lost, 'network')}.")
    if unable := [model for model in results.pretrained if model not in set(table.model)]:
        notes.append(f"Left out, since they do not know this data set's classes: {', '.join(unable)}.")
    return notes
