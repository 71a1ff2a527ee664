"""The paper's ways to score a network, which the figures and the claims must share."""

from functools import lru_cache

import pandas as pd

from divnorm.results.chance import twice_chance
from divnorm.results.reader import Results
from divnorm.results.record import AUGMENTED, HISTORY

ABOUT_AUGMENTED = "Augmented images are cropped and flipped at random, as in training."
ONLY_CLEAN_HISTORY = "Validation by epoch is on clean images, since some runs did not score augmented images by epoch."
FEWEST_CORRECT = 50  # images. With fewer, one image changes a model's accuracy by more than 2% of itself.


@lru_cache(maxsize=1)
def has_augmented_history(results: Results) -> bool:
    """Whether every epoch of every run was scored on augmented images. A mean over only some runs would mislead."""
    histories = (results.read(run, HISTORY) for run in results.learned if not run.traits.pretrained)
    return all(AUGMENTED in history and history[AUGMENTED][1:].notna().all() for history in histories)


def about_draws(results: Results) -> str:
    """For the augmented accuracies after the last epoch."""
    records = [results.records[run.id] for run in results.learned]
    draws = [record.augmented_draws or 1 for record in records if record.validation_accuracy_augmented is not None]
    if not (single := draws.count(1)):
        return f"Each run's accuracy on them is the mean of {max(draws)} draws." if draws else ""
    return f"{single} of the {len(draws)} runs were scored on only one crop of each image, which adds noise."


def telling_strengths(attacked: pd.DataFrame, classes: int) -> list[float]:
    """The strengths of one attack at which models can be told apart, from its rows for all runs.

    We raise ε until a model, in the mean over its seeds, gets too few images right or is below twice chance. Near
    chance all models are alike, and dividing by the clean accuracy would favour the least accurate.
    """
    correct = (attacked.accuracy * attacked.images / 100).round()
    means = attacked.assign(correct=correct).groupby(["epsilon", "model"])[["accuracy", "correct"]].mean()
    lowest = means.groupby("epsilon").min()
    has_fallen = ((lowest.accuracy < twice_chance(classes)) | (lowest.correct < FEWEST_CORRECT)).cummax()
    return [epsilon for epsilon in lowest.index[~has_fallen] if epsilon > 0]
