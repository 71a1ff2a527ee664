"""The augmented batches of each epoch. Runs that agree in all that decides them can share one feed."""

from collections.abc import Generator

from torch import Tensor

from divnorm.data.augment import Integers
from divnorm.data.loader import Batches
from divnorm.errors import UserError
from divnorm.spec.recipe import Recipe
from divnorm.train.learner import Stream, rng_for


class Feed:
    def __init__(self, recipe: Recipe, seed: int, data: Batches) -> None:
        self._data, self._seed, self._size, self._augmentation = data, seed, recipe.batch_size, recipe.augmentation
        self.steps_per_epoch = recipe.steps_per_epoch(len(data))
        if not self.steps_per_epoch:
            raise UserError(
                f"training.drop_last leaves no batch of {recipe.batch_size} in {len(data)} images. Lower "
                "training.batch_size."
            )

    def batches(self, epoch: int) -> list[Integers]:
        order = rng_for(Stream.ORDER, self._seed, epoch).permutation(len(self._data))
        return [order[step * self._size : (step + 1) * self._size] for step in range(self.steps_per_epoch)]

    def __call__(
        self, epoch: int, first_step: int = 0, workers: int = 0
    ) -> Generator[tuple[Tensor, Tensor], None, None]:
        """The images and labels of each remaining step of an epoch."""
        steps = list(enumerate(self.batches(epoch)))[first_step:]
        draws = [(indices, rng_for(Stream.CROPS, self._seed, epoch, step)) for step, indices in steps]
        stream = self._data.augmented_stream(draws, self._augmentation, workers)
        for images, (indices, _) in zip(stream, draws, strict=True):
            yield self._data.standardise(images), self._data.labels(indices)
