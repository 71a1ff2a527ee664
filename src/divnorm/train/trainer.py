"""A learner with its data: the batches of an epoch, and the score on a data set."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from divnorm.data.augment import Integers
from divnorm.data.loader import Batches
from divnorm.nn.architecture import LOWER_BOUNDS, DivisivePath
from divnorm.nn.initial_weights import calibrate
from divnorm.spec.recipe import Recipe
from divnorm.train.feed import Feed
from divnorm.train.learner import Learner, Stream, divisive_layers

# One draw adds nearly as much noise to an accuracy as there is between runs.
AUGMENTED_DRAWS = 10


@dataclass(frozen=True)
class Score:
    loss: float
    accuracy: float  # percent
    predictions: Integers


class Trainer(Learner):
    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        data: Batches,
        precision: str,
        path: DivisivePath = "auto",
        *,
        cuda_graph: bool = True,
    ) -> None:
        self.data, self.feed = data, Feed(recipe, seed, data)
        super().__init__(recipe, seed, len(data.manifest.classes), data.device, precision, path, cuda_graph=cuda_graph)
        self.scores_augmented = recipe.network.layout == "cifar100"  # as the paper did
        self._initial_filters = self._first_filters().clone()
        if recipe.calibrate:
            calibrate(self.model, next(self.feed(epoch=0))[0])

    def likeness_to_initial_filters(self) -> float:
        """The correlation of the first layer's weights with their initial values."""
        both = torch.stack([self._initial_filters, self._first_filters()])
        return torch.corrcoef(both.double())[0, 1].nan_to_num().item()

    def _first_filters(self) -> Tensor:
        return next(weight for weight in self.model.parameters() if weight.dim() > 1).detach().flatten().cpu()

    def scalars(self) -> dict[str, float]:
        """Each bounded λ, α, β and k, the share of this epoch's steps that found it below its bound, and any others."""
        names = [f"{block}_{name}" for block in self.divisive for name in LOWER_BOUNDS]
        values = [value.item() for layer in self.divisive.values() for value in layer.bounded().values()]
        shares = [steps / self.feed.steps_per_epoch for steps in self._steps_at_bound.tolist()]
        others = {name: weight.item() for name, weight in _other_scalars(self.model).items()}
        return dict(zip(names + [f"{name}_at_bound" for name in names], values + shares, strict=True)) | others

    @torch.no_grad()
    def score(self, data: Batches, draw: int | None = None) -> Score:
        """On clean images, or on one of the fixed draws of crops and flips."""
        self.model.eval()
        self._seed_torch(Stream.SCORING)  # a user's layer may draw numbers here, and must not depend on another run's
        batches = list(data.in_order(self.recipe.batch_size))
        if draw is None:
            stream = map(data.plain, batches)
        else:
            # The run's seed is left out, so that every run is scored on the same crops.
            rng = np.random.default_rng([Stream.SCORING, draw])
            stream = map(data.cropper(self.recipe.augmentation, rng), batches)
        losses, predictions = [], []
        for indices, images in zip(batches, stream, strict=True):
            logits = self.logits(data.standardise(images))
            losses.append(cross_entropy(logits, data.labels(indices), reduction="sum"))
            predictions.append(logits.argmax(dim=1))
        self.model.train()
        predicted = torch.cat(predictions).cpu().numpy()
        correct = int((predicted == data.packed.labels).sum())
        return Score(torch.stack(losses).double().sum().item() / len(data), 100 * correct / len(data), predicted)


def _other_scalars(model: nn.Module) -> dict[str, Tensor]:
    """Each learned parameter of one element that is not a divisive layer's, by its column in history.csv."""
    divisive = {each for layer in divisive_layers(model).values() for each in layer.parameters()}
    return {
        path.replace(".", "_") if "." in path else f"model_{path}": weight
        for path, weight in model.named_parameters()
        if weight.numel() == 1 and weight.requires_grad and weight not in divisive
    }
