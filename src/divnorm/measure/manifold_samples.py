"""The manifolds of a network: samples of images from chosen classes, as each operation represents them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import torch

from divnorm.analysis.activations import record_activations
from divnorm.analysis.layers import Operation
from divnorm.analysis.manifolds.classes import least_correlated_classes, sample_images
from divnorm.analysis.manifolds.projection import random_projection
from divnorm.data.images import Images
from divnorm.errors import UserError
from divnorm.measure.network import BATCH_SIZE, MeasuredNetwork

# Activations held at once before they are projected. Each further chunk draws the projection again.
CHUNK_BYTES = 2 * 10**9
Row = dict[str, object]


@dataclass(frozen=True)
class Sampling:
    classes: int
    choice: str
    images: int
    samples: int
    dimensions: int
    seed: int


@dataclass(frozen=True)
class Ensemble:
    manifolds: np.ndarray  # (classes, images, features)
    seed: int
    description: Row  # the columns that every manifold measurement starts with


def measure_ensembles(
    checkpoint: MeasuredNetwork, operations: Sequence[Operation], sampling: Sampling, row_of: Callable[[Ensemble], Row]
) -> pd.DataFrame:
    """A row for each sample and operation, each a step of its own. One operation's activations are in memory."""
    if not operations:
        raise UserError("The model runs no operation of the kind that this measurement is of.")
    data = checkpoint.data("train")
    classes = np.array(checkpoint.steps.once("classes", lambda: choose_classes(data, sampling).tolist()))

    @lru_cache(maxsize=1)
    def pixels(sample: int) -> list[torch.Tensor]:
        return _decoded(data, _sample(data, classes, sampling, sample).ravel())

    def row(sample: int, step: Operation) -> Row:
        seed = int(np.random.SeedSequence([sampling.seed, sample, *step.operation.encode()]).generate_state(1)[0])
        features, units = _features(checkpoint.model, data, pixels(sample), step.operation, sampling.dimensions, seed)
        description = step._asdict() | {"sample": sample, "classes": len(classes), "images": sampling.images}
        description |= {"units": units, "features": features.shape[1]}
        return row_of(Ensemble(features.reshape(len(classes), sampling.images, -1), seed + 1, description))

    return pd.DataFrame(
        checkpoint.steps.once(f"{sample}/{step.operation}", partial(row, sample, step))
        for sample in range(sampling.samples)
        for step in operations
    )


def choose_classes(data: Images, sampling: Sampling) -> np.ndarray:
    """From the images alone, so that all models get the same classes."""
    labels, available = data.packed.labels, len(data.manifest.classes)
    if available <= sampling.classes:
        return np.arange(available)
    if sampling.choice == "random":
        return np.sort(np.random.default_rng(sampling.seed).choice(available, sampling.classes, replace=False))
    means = None
    for label in range(available):
        members = np.flatnonzero(labels == label)[: sampling.images]
        total = torch.stack([data.plain(batch).sum(dim=0) for batch in _in_batches(members)]).sum(dim=0)
        means = np.empty((available, total.numel()), np.float32) if means is None else means
        means[label] = total.flatten().cpu().numpy() / len(members)
    assert means is not None
    return least_correlated_classes(means, sampling.classes)


def _sample(data: Images, classes: np.ndarray, sampling: Sampling, sample: int) -> np.ndarray:
    try:
        return sample_images(data.packed.labels, classes, per_class=sampling.images, sample=sample, seed=sampling.seed)
    except ValueError as error:
        raise UserError(f"analyses.manifolds.images is too large for {data.manifest.name}: {error}") from error


def _in_batches(indices: np.ndarray) -> list[np.ndarray]:
    return np.split(indices, range(BATCH_SIZE, len(indices), BATCH_SIZE))


def _decoded(data: Images, indices: np.ndarray) -> list[torch.Tensor]:
    """Images of bytes. They share one block: many small ones would pin gigabytes of the heap between them."""
    shape = data.plain(indices[:1]).shape[1:]
    batches = list(torch.empty(len(indices), *shape, dtype=torch.uint8, device=data.device).split(BATCH_SIZE))
    for slot, batch in zip(batches, _in_batches(indices), strict=True):
        slot.copy_(data.plain(batch).mul(255).round())
    return batches


def _features(
    model: torch.nn.Module,
    data: Images,
    pixels: list[torch.Tensor],
    operation: str,
    dimensions: int,
    seed: int,
) -> tuple[np.ndarray, int]:
    """An operation's projected output for each image, and its number of units before the projection."""

    def outputs(batches: list[torch.Tensor]) -> Iterator[np.ndarray]:
        images = (data.standardise(batch / 255) for batch in batches)
        return (
            each[operation].flatten(1).cpu().numpy()
            for each in record_activations(model, images, operations=[operation])
        )

    units = next(outputs([pixels[0][:1]])).shape[1]
    per_chunk = max(1, CHUNK_BYTES // (4 * units * BATCH_SIZE))
    buffer = np.empty((min(per_chunk, len(pixels)) * BATCH_SIZE, units), np.float32)
    projected = []
    for start, stop in pairwise([*range(0, len(pixels), per_chunk), len(pixels)]):
        filled = 0
        for output in outputs(pixels[start:stop]):
            buffer[filled : filled + len(output)] = output
            filled += len(output)
        projected.append(np.array(random_projection(buffer[:filled], dimensions=dimensions, seed=seed)))
    return np.concatenate(projected), units
