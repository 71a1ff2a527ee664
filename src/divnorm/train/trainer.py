"""A model, its optimizer and its data: one step, one evaluation."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.sgd import sgd

from divnorm.data.augment import Integers
from divnorm.data.batches import Batches
from divnorm.errors import UserError
from divnorm.nn.architecture import LOWER_BOUNDS
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.initial_weights import calibrate
from divnorm.train.network import build_network
from divnorm.train.recipe import Recipe


class Stream(IntEnum):
    """Every random draw is seeded by its purpose, the run's seed, the epoch and the step.

    So all models see the same images for one seed, and resuming needs no generator's state.
    """

    WEIGHTS, ORDER, CROPS, DROPOUT, SCORING = range(5)


@dataclass(frozen=True)
class Score:
    loss: float
    accuracy: float  # percent
    predictions: Integers


class Trainer:
    def __init__(self, recipe: Recipe, seed: int, data: Batches, precision: str) -> None:
        self.recipe, self.seed, self.data, self.precision = recipe, seed, data, precision
        self.steps_per_epoch = (math.floor if recipe.drop_last else math.ceil)(len(data) / recipe.batch_size)
        if not self.steps_per_epoch:
            raise UserError(f"training.drop_last leaves no batch of {recipe.batch_size} in {len(data)} images.")
        self.model = self._initial_model()
        self.divisive = {
            name.partition(".")[0]: layer
            for name, layer in self.model.named_modules()
            if isinstance(layer, DivisiveNorm)
        }
        self._scalars = [getattr(layer, name) for layer in self.divisive.values() for name in LOWER_BOUNDS]
        self._bounds = torch.tensor(list(LOWER_BOUNDS.values()) * len(self.divisive), device=data.device)
        self._momentum = {weight: torch.zeros_like(weight) for weight in self.model.parameters()}
        # This epoch's sums stay on the device, so that no step waits for it.
        self._sums = torch.zeros(3, dtype=torch.float64, device=data.device)  # images, loss, correct
        self._steps_at_bound = torch.zeros_like(self._bounds, dtype=torch.int64)

    def state(self) -> dict[str, Tensor]:
        """Everything that training changes. Copy into these tensors to resume."""
        return {
            **{f"model.{name}": value for name, value in self.model.state_dict().items()},
            **{f"momentum.{name}": self._momentum[weight] for name, weight in self.model.named_parameters()},
            "sums": self._sums,
            "steps_at_bound": self._steps_at_bound,
        }

    def batches(self, epoch: int) -> list[Integers]:
        order = self._rng(Stream.ORDER, epoch).permutation(len(self.data))
        size = self.recipe.batch_size
        return [order[step * size : (step + 1) * size] for step in range(self.steps_per_epoch)]

    def feed(self, epoch: int, first_step: int = 0, workers: int = 0) -> Generator[tuple[Tensor, Tensor], None, None]:
        """The images and labels of each remaining step of an epoch."""
        draws = [(indices, self._rng(Stream.CROPS, epoch, step)) for step, indices in enumerate(self.batches(epoch))]
        stream = self.data.augmented_stream(draws[first_step:], self.recipe.augmentation, workers)
        for images, (indices, _) in zip(stream, draws[first_step:], strict=True):
            yield self.data.standardise(images), self.data.labels(indices)

    def step(self, epoch: int, step: int, images: Tensor, labels: Tensor) -> None:
        self._seed_torch(Stream.DROPOUT, epoch, step)
        logits = self._logits(images)
        loss = cross_entropy(logits, labels)
        loss.backward()
        with torch.no_grad():
            self._count(loss, logits.argmax(dim=1) == labels)
            self._descend(self.recipe.learning_rate_in(epoch))

    def running_score(self) -> tuple[float, float]:
        """The mean loss and the accuracy of this epoch's steps so far. Waits for the device."""
        images, loss, correct = self._sums.tolist()
        return loss / images, 100 * correct / images

    def divisive_values(self) -> dict[str, float]:
        """Each block's bounded λ, α, β and k, and the share of this epoch's steps that found it below its bound."""
        names = [f"{block}_{name}" for block in self.divisive for name in LOWER_BOUNDS]
        values = [value.item() for layer in self.divisive.values() for value in layer.bounded().values()]
        shares = [steps / self.steps_per_epoch for steps in self._steps_at_bound.tolist()]
        return dict(zip(names + [f"{name}_at_bound" for name in names], values + shares, strict=True))

    def start_epoch(self) -> None:
        self._sums.zero_()
        self._steps_at_bound.zero_()

    @torch.no_grad()
    def score(self, data: Batches, *, augmented: bool = False) -> Score:
        self.model.eval()
        rng = self._rng(Stream.SCORING)
        losses, predictions = [], []
        for indices in data.in_order(self.recipe.batch_size):
            images = data.augmented(indices, self.recipe.augmentation, rng) if augmented else data.plain(indices)
            logits = self._logits(data.standardise(images))
            losses.append(cross_entropy(logits, data.labels(indices), reduction="sum"))
            predictions.append(logits.argmax(dim=1))
        self.model.train()
        predicted = torch.cat(predictions).cpu().numpy()
        correct = int((predicted == data.packed.labels).sum())
        return Score(torch.stack(losses).double().sum().item() / len(data), 100 * correct / len(data), predicted)

    def _initial_model(self) -> nn.Module:
        self._seed_torch(Stream.WEIGHTS)
        model: nn.Module = build_network(self.recipe.network, len(self.data.manifest.classes))
        model.to(self.data.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.recipe.calibrate:
            calibrate(model, next(self.feed(epoch=0))[0])
        return model

    def _logits(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            logits: Tensor = self.model(images)
        return logits.float()

    def _count(self, loss: Tensor, correct: Tensor) -> None:
        self._sums[0] += len(correct)
        self._sums[1] += loss.double() * len(correct)
        self._sums[2] += correct.sum()
        if self._scalars:
            self._steps_at_bound += torch.stack(self._scalars) < self._bounds

    def _descend(self, learning_rate: float) -> None:
        recipe, scalars = self.recipe, set(self._scalars)
        if recipe.clip_norm:
            nn.utils.clip_grad_norm_(self._momentum, recipe.clip_norm)
        weights = [weight for weight in self._momentum if weight not in scalars and weight.grad is not None]
        for group, decay in ((weights, recipe.weight_decay), (self._scalars, recipe.divisive_weight_decay)):
            # The function behind torch.optim.SGD: the class imports the compiler, which costs each job seconds.
            sgd(
                list(group),
                [weight.grad for weight in group if weight.grad is not None],
                [self._momentum[weight] if recipe.momentum else None for weight in group],
                fused=True,
                lr=learning_rate,
                momentum=recipe.momentum,
                weight_decay=decay,
                dampening=0.0,
                nesterov=False,
                maximize=False,
            )
        self.model.zero_grad()

    def _rng(self, stream: Stream, epoch: int = 0, step: int = 0) -> np.random.Generator:
        return np.random.default_rng([stream, self.seed, epoch, step])

    def _seed_torch(self, stream: Stream, epoch: int = 0, step: int = 0) -> None:
        seed = int(self._rng(stream, epoch, step).integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.data.device.type == "cuda":
            torch.cuda.manual_seed(seed)
