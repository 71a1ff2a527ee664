"""A network's loss and accuracy on a data set."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from divnorm.data.augment import Integers
from divnorm.data.loader import Batches
from divnorm.results.record import AUGMENTED
from divnorm.spec.recipe import Recipe
from divnorm.train.learner import Stream

# One draw adds nearly as much noise to an accuracy as there is between runs.
AUGMENTED_DRAWS = 10
NO_PREDICTION = -1  # for an image whose logits are not finite


@dataclass(frozen=True)
class Score:
    loss: float
    accuracy: float  # percent
    predictions: Integers


def scores_augmented(recipe: Recipe) -> bool:
    """Whether a run is scored on augmented images too, as the paper did."""
    return recipe.network.layout == "cifar100"


def augmented_results(recipe: Recipe, score_draw: Callable[[int], Score]) -> dict[str, float]:
    """For the record of a finished run: its mean accuracy over the draws."""
    if not scores_augmented(recipe):
        return {}
    accuracy = fmean(score_draw(draw).accuracy for draw in range(AUGMENTED_DRAWS))
    return {AUGMENTED: accuracy, "augmented_draws": AUGMENTED_DRAWS}


@torch.no_grad()
def score_of(logits_of: Callable[[Tensor], Tensor], recipe: Recipe, data: Batches, draw: int | None = None) -> Score:
    """On clean images, or on one of the fixed draws of crops and flips."""
    batches = list(data.in_order(recipe.batch_size))
    if draw is None:
        stream = map(data.plain, batches)
    else:
        # The run's seed is left out, so that every run is scored on the same crops.
        rng = np.random.default_rng([Stream.SCORING, draw])
        stream = map(data.cropper(recipe.augmentation, rng), batches)
    losses, predictions = [], []
    for indices, images in zip(batches, stream, strict=True):
        logits = logits_of(data.standardise(images))
        losses.append(cross_entropy(logits, data.labels(indices), reduction="sum"))
        predictions.append(logits.argmax(dim=1).masked_fill(~logits.isfinite().all(dim=1), NO_PREDICTION))
    predicted = torch.cat(predictions).cpu().numpy()
    correct = int((predicted == data.packed.labels).sum())
    return Score(torch.stack(losses).double().sum().item() / len(data), 100 * correct / len(data), predicted)
