"""What the benchmarks of the layer and of training time. Each function builds a task, in the task's own process."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode

from divnorm import hardware
from divnorm.bench.timing import Task
from divnorm.data.loader import Batches
from divnorm.networks.build import build_network
from divnorm.nn.architecture import LAYOUTS, DivisivePath
from divnorm.nn.divisive import DivisiveNorm
from divnorm.spec.recipe import Recipe
from divnorm.train.learner import Learner
from divnorm.train.loop import train_alone
from divnorm.train.trainer import Trainer

Shape = tuple[int, int, int, int]
# The fused layer's two operators count as the kernels that they launch on a GPU.
LAUNCHES = {"divnorm::forward": 2, "divnorm::backward": 4}
_NO_WORK = ("aten::empty", "aten::new_empty", "aten::_unsafe_view", "aten::is_pinned", "aten::_pin_memory")


@dataclass(frozen=True)
class Machine:
    device: str
    threads: int

    def set_up(self, precision: str) -> torch.device:
        """As a training job does. The direct form goes without."""
        device = hardware.set_up(self.device, self.threads)
        hardware.use_precision(precision)
        if device.type == "cpu":
            hardware.keep_freed_memory()
        return device


class DirectNorm(DivisiveNorm):
    """The layer as its authors compute it, written from a description of their method. It is the baseline.

    It convolves the squares with the exponential kernel along the channels, on (N, C, H, W).
    """

    def forward(self, a: Tensor) -> Tensor:
        reach = math.ceil(8 * self.lam.item()) // 2
        kernel = torch.exp(-torch.arange(-reach, reach + 1, device=a.device).abs() / self.lam)
        squared = a**2
        pool = conv3d(squared.unsqueeze(1), kernel.view(1, 1, -1, 1, 1), padding=(reach, 0, 0)).squeeze(1)
        return squared / (self.k * (1 + self.alpha / self.lam * pool)) ** self.beta


def layers(machine: Machine, kind: str, shapes: list[Shape], lam: float = 10.0, **variant: Any) -> Task:
    """Forward and backward through one layer for each shape, in float32. `kind` is a path, "batch" or "direct"."""
    device = torch.device(machine.device) if kind == "direct" else machine.set_up("float32")
    layout = torch.contiguous_format if kind == "direct" else torch.channels_last
    modules = [_layer(kind, shape[1], lam, **variant).to(device) for shape in shapes]
    inputs = [torch.randn(shape).relu().to(device, memory_format=layout).requires_grad_() for shape in shapes]
    upstream = [torch.randn_like(a) for a in inputs]

    def task() -> dict[str, float]:
        kept: dict[int, int] = {}

        def count(saved: Tensor) -> Tensor:
            kept[saved.untyped_storage().data_ptr()] = saved.untyped_storage().nbytes()
            return saved.detach()

        with torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
            outputs = [module(a) for module, a in zip(modules, inputs, strict=True)]
        learning = [each for each in nn.ModuleList(modules).parameters() if each.requires_grad]
        torch.autograd.grad(outputs, [*inputs, *learning], upstream)
        return {"kept_bytes": sum(kept.values()), "activations": sum(a.numel() for a in inputs)}

    return task


def _layer(kind: str, channels: int, lam: float, **variant: Any) -> nn.Module:
    if kind in ("batch", "direct"):
        return nn.BatchNorm2d(channels) if kind == "batch" else DirectNorm(lam)
    return DivisiveNorm(lam, path=kind, channels=channels, **variant)  # type: ignore[arg-type]


def matrix_product(machine: Machine, precision: str) -> Task:
    device = machine.set_up(precision)
    size = 8192 if device.type == "cuda" else 2048
    left, right, out = torch.randn(3, size, size, device=device).to(getattr(torch, precision))

    def task() -> dict[str, float]:
        torch.mm(left, right, out=out)
        return {"flops": 2 * size**3}

    return task


def step(
    machine: Machine, recipe: Recipe, precision: str, path: DivisivePath = "auto", *, cuda_graph: bool = True
) -> Task:
    """A step of training, on random images that are already in place."""
    device = machine.set_up(precision)
    learner = Learner(recipe, 0, LAYOUTS[recipe.network.layout].classes, device, precision, path, cuda_graph=cuda_graph)
    images, labels = _random_batch(recipe, device)
    images = images.contiguous(memory_format=torch.channels_last)
    return lambda: learner.step(1, 0, images, labels)


def direct_step(machine: Machine, recipe: Recipe) -> Task:
    """The same with the direct form, and all of PyTorch's defaults."""
    model = build_network(recipe.network, LAYOUTS[recipe.network.layout].classes)
    for block in model.children():
        if hasattr(block, "divisive"):
            block.divisive = DirectNorm()
    model.to(machine.device)
    optimizer = torch.optim.SGD(model.parameters(), recipe.learning_rate, recipe.momentum, 0, recipe.weight_decay)
    images, labels = _random_batch(recipe, torch.device(machine.device))

    def task() -> None:
        optimizer.zero_grad()
        cross_entropy(model(images), labels).backward()
        optimizer.step()

    return task


def _random_batch(recipe: Recipe, device: torch.device) -> tuple[Tensor, Tensor]:
    layout = LAYOUTS[recipe.network.layout]
    images = torch.randn(recipe.batch_size, 3, layout.image_size, layout.image_size, device=device)
    return images, torch.randint(layout.classes, (recipe.batch_size,), device=device)


def epoch(machine: Machine, recipe: Recipe, precision: str, packed: Path, folder: Path) -> Task:
    """A run of one epoch, through the loop that jobs use: loading, augmentation, validation and the history file."""
    trainer, validation = _trainer(machine, recipe, precision, packed)
    workers = machine.threads - 1 if trainer.device.type == "cuda" else 0

    def task() -> None:
        if not train_alone(trainer, validation, folder, threading.Event(), workers):
            raise ArithmeticError("The benchmark's run diverged, so its epoch was cut short.")

    return task


def bare_epoch(machine: Machine, recipe: Recipe, precision: str, packed: Path, *, validate: bool) -> Task:
    """As many passes through the network, on one batch that is already in place."""
    trainer, validation = _trainer(machine, recipe, precision, packed)
    images, labels = next(trainer.feed(1))

    def task() -> None:
        for indices in trainer.feed.batches(1):
            trainer.step(1, 0, images[: len(indices)], labels[: len(indices)])
        trainer.model.eval()
        with torch.no_grad():
            for indices in validation.in_order(recipe.batch_size) if validate else ():
                trainer.logits(images[: len(indices)])
        trainer.model.train()

    return task


def launches(machine: Machine, recipe: Recipe, precision: str, packed: Path) -> tuple[int, int]:
    """The operations of augmenting a batch, and of an eager step on it."""
    data = Batches(packed, "train", machine.set_up(precision))
    trainer = Trainer(recipe, 0, data, precision, cuda_graph=False)
    feed = trainer.feed(1)
    trainer.step(1, 0, *(batch := next(feed)))
    return operations(partial(next, feed)).total(), operations(partial(trainer.step, 1, 1, *batch)).total()


def operations(task: Callable[[], object]) -> Counter[str]:
    """By name, without views and allocations. On a GPU each is a launch, which often outlasts its own work."""
    with _Counting() as counting:
        task()
    return counting.found


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view and not func.name().startswith(_NO_WORK):
            self.found[func.name()] += LAUNCHES.get(func.name(), 1)
        return func(*args, **(kwargs or {}))


def _trainer(machine: Machine, recipe: Recipe, precision: str, packed: Path) -> tuple[Trainer, Batches]:
    device = machine.set_up(precision)
    return Trainer(recipe, 0, Batches(packed, "train", device), precision), Batches(packed, "validation", device)
