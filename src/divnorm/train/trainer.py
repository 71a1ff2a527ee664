"""A learner with its data: the batches of an epoch, and the score on a data set."""

import torch
from torch import Tensor, nn

from divnorm.data.loader import Batches
from divnorm.networks.initial_weights import calibrate
from divnorm.nn.architecture import LOWER_BOUNDS, DivisivePath
from divnorm.spec.recipe import Recipe
from divnorm.train.feed import Feed
from divnorm.train.learner import Learner, Stream, divisive_layers
from divnorm.train.scoring import Score, score_of, scores_augmented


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
        self.scores_augmented = scores_augmented(recipe)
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

    def score(self, data: Batches, draw: int | None = None) -> Score:
        """On clean images, or on one of the fixed draws of crops and flips."""
        self.model.eval()
        self._seed_torch(Stream.SCORING)  # a user's layer may draw numbers here, and must not depend on another run's
        score = score_of(self.logits, self.recipe, data, draw)
        self.model.train()
        return score


def _other_scalars(model: nn.Module) -> dict[str, Tensor]:
    """Each learned parameter of one element that is not a divisive layer's, by its column in history.csv."""
    divisive = {each for layer in divisive_layers(model).values() for each in layer.parameters()}
    return {
        path.replace(".", "_") if "." in path else f"model_{path}": weight
        for path, weight in model.named_parameters()
        if weight.numel() == 1 and weight.requires_grad and weight not in divisive
    }
