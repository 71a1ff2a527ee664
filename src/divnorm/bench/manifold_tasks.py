"""The two manifold analyses from images to numbers, as the workflow runs them or by the plain method.

The plain method runs the network once for each layer and projects the layer's full activations. Its simulation
multiplies all points by a full Gaussian matrix in each trial, and sums the Hessian anew in each Newton step.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy
import torch

from divnorm import hardware
from divnorm.analysis.manifolds.capacity import manifold_capacity
from divnorm.analysis.manifolds.separability import newton_verdict, signed_points
from divnorm.analysis.manifolds.simulation import find_crossing, simulated_capacity
from divnorm.bench.timing import Task
from divnorm.errors import UserError
from divnorm.measure.manifold_features import Features
from divnorm.measure.network import BATCH_SIZE
from divnorm.networks.alexnet import AlexNet
from divnorm.nn.architecture import LAYOUTS
from divnorm.nn.norms import NormFactory
from divnorm.tracing.operations import operations_of

TRIALS = 3


class _Sample:
    """Images of 32 pixels, each its class's pattern plus noise, and an untrained network to show them to."""

    def __init__(self, classes: int, images: int, dimensions: int, width: float) -> None:
        hardware.keep_freed_memory(large=False)
        torch.manual_seed(0)
        self._classes, self._dimensions = classes, dimensions
        self._model = AlexNet(
            LAYOUTS["cifar100"], NormFactory(), num_classes=classes, width=width, second_filter=3
        ).eval()
        pixels = torch.randint(32, (classes, 1, 3, 32, 32)) + torch.randint(224, (classes, images, 3, 32, 32))
        self._pixels = pixels.flatten(0, 1).to(torch.uint8, memory_format=torch.channels_last).split(BATCH_SIZE)
        operations = operations_of(self._model, torch.zeros(3, 3, 32, 32))
        self.relus = [step.operation for step in operations if step.kind == "relu"]

    def manifolds(self, operations: list[str], *, plain: bool, by_class: bool = False) -> Iterator[np.ndarray]:
        features = Features(self._model, self._pixels, lambda images: images - 0.5, operations)
        quickly = partial(features.projected_by_class, classes=self._classes) if by_class else features.projected
        project = features.projected_plainly if plain else quickly
        for seed, operation in enumerate(operations):
            points = project(operation, self._dimensions, seed)
            yield points.reshape(self._classes, -1, points.shape[1])


def mean_field(classes: int, images: int, dimensions: int, width: float, *, plain: bool) -> Task:
    sample = _Sample(classes, images, dimensions, width)

    def task() -> dict[str, float]:
        results = [manifold_capacity(clouds) for clouds in sample.manifolds(sample.relus, plain=plain, by_class=True)]
        names = "capacity", "radius", "dimension"
        return {name: float(np.mean([getattr(result, name) for result in results])) for name in names}

    return task


def simulation(classes: int, images: int, dimensions: int, width: float, *, plain: bool) -> Task:
    sample = _Sample(classes, images, dimensions, width)

    def task() -> dict[str, float]:
        (clouds,) = sample.manifolds(sample.relus[:1], plain=plain)
        critical = _simulate_plainly(clouds) if plain else simulated_capacity(clouds, trials=TRIALS).critical_features
        if critical is None:
            raise UserError("The simulation found no capacity, so its time would mean nothing.")
        return {"capacity": classes / critical}

    return task


def _simulate_plainly(clouds: np.ndarray) -> float | None:
    classes, images, _ = clouds.shape
    points, rng = np.concatenate(clouds, dtype=np.float64), np.random.default_rng(0)

    def trial(width: int, _number: int) -> bool:
        labels = np.repeat(np.where(rng.permutation(classes) < classes // 2, 1.0, -1.0), images)
        signed = signed_points(points @ rng.standard_normal((points.shape[1], width)), labels)
        return bool(newton_verdict(signed, partial(_solve_anew, signed)))

    return find_crossing(trial, TRIALS, min(points.shape))[0]


def _solve_anew(signed: np.ndarray, short: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    rows = signed[short]
    hessian = rows.T @ rows
    hessian[np.diag_indices_from(hessian)] += 1e-13 * hessian.trace()
    factor = scipy.linalg.cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, gradient, check_finite=False)
