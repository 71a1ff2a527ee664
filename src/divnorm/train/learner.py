"""A model and its optimizer: one step of training, on whatever images it is given."""

from collections import Counter
from enum import IntEnum
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.sgd import sgd

from divnorm.hardware import choose_divisive_path, log_slow_path, speed_up_response_norms
from divnorm.networks.alexnet import AlexNet
from divnorm.networks.build import build_network
from divnorm.networks.streamline import streamline
from divnorm.nn.architecture import BUILT_IN_NETWORKS, LOWER_BOUNDS, DivisivePath
from divnorm.nn.divisive import DivisiveNorm
from divnorm.spec.recipe import Recipe
from divnorm.train.cpu_layers import take_cpu_layers
from divnorm.train.cuda_graph import State, Step, checked_graph


class Stream(IntEnum):
    """Every random draw is seeded by its purpose, the run's seed, the epoch and the step.

    So all models see the same images for one seed, and resuming needs no generator's state.
    """

    WEIGHTS, ORDER, CROPS, DROPOUT, SCORING = range(5)


def rng_for(stream: Stream, seed: int, epoch: int = 0, step: int = 0) -> np.random.Generator:
    return np.random.default_rng([stream, seed, epoch, step])


class Learner:
    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        classes: int,
        device: torch.device,
        precision: str,
        path: DivisivePath = "auto",
        *,
        cuda_graph: bool = True,
    ) -> None:
        self.recipe, self.seed, self.device, self.precision = recipe, seed, device, precision
        self._seed_torch(Stream.WEIGHTS)
        self.model = build_network(recipe.network, classes)
        is_ours = recipe.network.network in BUILT_IN_NETWORKS  # a user's may call `view`, which channels-last maps fail
        self.model.to(device, memory_format=torch.channels_last if is_ours else torch.contiguous_format)  # type: ignore[call-overload]
        self.divisive_path = choose_divisive_path(self.model, path, device, precision)
        speed_up_response_norms(self.model, device, precision)
        self._descending_alone = []
        if isinstance(self.model, AlexNet):
            streamline(self.model)
            if device.type == "cpu":
                self._descending_alone = take_cpu_layers(self.model, recipe, precision)
        self.divisive = divisive_layers(self.model)
        self._of_divisive = {weight for layer in self.divisive.values() for weight in layer.parameters()}
        self._scalars = [getattr(layer, name) for layer in self.divisive.values() for name in LOWER_BOUNDS]
        self._bounds = torch.tensor(list(LOWER_BOUNDS.values()) * len(self.divisive), device=device)
        self._momentum: dict[Tensor, Tensor] = {weight: torch.zeros_like(weight) for weight in self.model.parameters()}
        # This epoch's sums stay on the device, so that no step waits for it.
        self._sums = torch.zeros(3, dtype=torch.float64, device=device)  # images, loss, correct
        self._steps_at_bound = torch.zeros_like(self._bounds, dtype=torch.int64)
        self.cuda_graph = cuda_graph and device.type == "cuda"  # until one fails
        self._graphs: dict[float, Step] = {}  # for the learning rate in use

    def state(self) -> dict[str, Tensor]:
        """Everything that training changes. Copy into these tensors to resume."""
        return {
            **{f"model.{name}": value for name, value in self.model.state_dict().items()},
            **{f"momentum.{name}": self._momentum[weight] for name, weight in self.model.named_parameters()},
            "sums": self._sums,
            "steps_at_bound": self._steps_at_bound,
        }

    def step(self, epoch: int, step: int, images: Tensor, labels: Tensor) -> None:
        work = self._step_for(self.recipe.learning_rate_in(epoch), images, labels)
        self._seed_torch(Stream.DROPOUT, epoch, step)
        work(images, labels)

    def running_score(self) -> tuple[float, float]:
        """The mean loss and the accuracy of this epoch's steps so far. Waits for the device."""
        images, loss, correct = self._sums.tolist()
        return loss / images, 100 * correct / images

    def start_epoch(self) -> None:
        self._sums.zero_()
        self._steps_at_bound.zero_()

    def logits(self, images: Tensor) -> Tensor:
        # A graph cannot use autocast's cache, and each weight is cast only once anyway.
        with torch.autocast(images.device.type, torch.bfloat16, self.precision == "bfloat16", cache_enabled=False):
            logits: Tensor = self.model(images)
        return logits.float()

    def _step_for(self, learning_rate: float, images: Tensor, labels: Tensor) -> Step:
        eager = partial(self._eager_step, learning_rate)
        if not self.cuda_graph or len(images) != self.recipe.batch_size:
            return eager
        if learning_rate not in self._graphs:
            self._graphs.clear()
            if own := self.recipe.network.imported:
                self._give_up_graphs(f"a replay would skip the Python code of {own[0]}")
                return eager
            try:
                self._graphs[learning_rate] = checked_graph(eager, self._changing, images, labels)
            except RuntimeError as error:
                self._give_up_graphs(str(error))
                return eager
        return self._graphs[learning_rate]

    def _give_up_graphs(self, reason: str) -> None:
        log_slow_path(f"training goes on without a CUDA graph: {reason}")
        self.cuda_graph = False
        self.model.zero_grad()  # a failed step may have left some

    def _changing(self) -> State:
        return {
            "weights": list(self._momentum),
            "λ, α, β and k": self._scalars,
            "momenta": list(self._momentum.values()),
            "running statistics": list(self.model.buffers()),
            "sums": [self._sums, self._steps_at_bound],
        }

    def _eager_step(self, learning_rate: float, images: Tensor, labels: Tensor) -> None:
        logits = self.logits(images)
        loss = cross_entropy(logits, labels)
        loss.backward()
        with torch.no_grad():
            self._count(loss, logits.argmax(dim=1) == labels)
            self._descend(learning_rate)

    def _count(self, loss: Tensor, correct: Tensor) -> None:
        self._sums[0].add_(len(correct))
        self._sums[1].add_(loss, alpha=len(correct))
        self._sums[2].add_(correct.sum())
        if self._scalars:
            self._steps_at_bound += torch.stack(self._scalars) < self._bounds

    def _descend(self, learning_rate: float) -> None:
        recipe, learning = self.recipe, [weight for weight in self._momentum if weight.grad is not None]
        if recipe.clip_norm:
            nn.utils.clip_grad_norm_(learning, recipe.clip_norm)
        for is_divisive, decay in ((False, recipe.weight_decay), (True, recipe.divisive_weight_decay)):
            group = [weight for weight in learning if (weight in self._of_divisive) == is_divisive]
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
        for layer in self._descending_alone:
            layer.descend(self._momentum[layer.weight], learning_rate, recipe.momentum, recipe.weight_decay)
        self.model.zero_grad()

    def _seed_torch(self, stream: Stream, epoch: int = 0, step: int = 0) -> None:
        seed = int(rng_for(stream, self.seed, epoch, step).integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)


def divisive_layers(model: nn.Module) -> dict[str, DivisiveNorm]:
    """By the start of their columns in history.csv: `block1`, or the whole path if the block has several."""
    layers = {path: layer for path, layer in model.named_modules() if isinstance(layer, DivisiveNorm)}
    in_block = Counter(path.partition(".")[0] for path in layers)

    def column(path: str) -> str:
        block = path.partition(".")[0]
        return block if in_block[block] == 1 else path.removesuffix(".divisive").replace(".", "_")

    return {column(path): layer for path, layer in layers.items()}
