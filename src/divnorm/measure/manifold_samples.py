"""The manifolds of a network: samples of images from chosen classes, as each operation represents them."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from divnorm.analysis.manifolds.classes import least_correlated_classes, sample_images
from divnorm.data.images import Images
from divnorm.data.pictures import with_short_side
from divnorm.errors import UserError
from divnorm.files import checksum, short_hash
from divnorm.measure.manifold_features import Features
from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.steps import Steps
from divnorm.tracing.layers import Operation

Row = dict[str, object]
# At 224 pixels, the first maps of 30 images exceed what glibc reuses, and each would be fresh memory.
BATCH_SIZE = 28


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
    checkpoint: MeasuredNetwork,
    operations: Sequence[Operation],
    sampling: Sampling,
    row_of: Callable[[Ensemble], Row],
    *,
    by_class: bool = False,
) -> pd.DataFrame:
    """A row for each sample and operation, each a step of its own. `by_class` is for the mean-field measures alone."""
    if not operations:
        raise UserError("The model runs no operation of the kind that this measurement examines.")
    data = checkpoint.data("train")
    classes = np.array(checkpoint.steps.once("classes", lambda: choose_classes(checkpoint, data, sampling)))
    latest: dict[int, Features] = {}

    def features_of(sample: int) -> Features:
        if sample not in latest:
            latest.clear()  # first, so that two samples are never in memory
            pixels = _decoded(data, _sample(data, classes, sampling, sample).ravel())
            names = [step.operation for step in operations]
            latest[sample] = Features(checkpoint.model, pixels, data.standardise, names)
        return latest[sample]

    def row(sample: int, step: Operation) -> Row:
        seed = int(np.random.SeedSequence([sampling.seed, sample, *step.operation.encode()]).generate_state(1)[0])
        features = features_of(sample)
        project = partial(features.projected_by_class, classes=len(classes)) if by_class else features.projected
        points = project(step.operation, sampling.dimensions, seed)
        description = step._asdict() | {"sample": sample, "classes": len(classes), "images": sampling.images}
        description |= {"units": features.units[step.operation], "features": points.shape[1]}
        return row_of(Ensemble(points.reshape(len(classes), sampling.images, -1), seed + 1, description))

    return pd.DataFrame(
        checkpoint.steps.once(f"{sample}/{step.operation}", partial(row, sample, step))
        for sample in range(sampling.samples)
        for step in operations
    )


def choose_classes(checkpoint: MeasuredNetwork, data: Images, sampling: Sampling) -> list[int]:
    """From the images alone, so that all models get the same classes. A file beside the images keeps the choice."""
    available = len(data.manifest.classes)
    if available <= sampling.classes:
        return list(range(available))
    if sampling.choice == "random":
        return sorted(np.random.default_rng(sampling.seed).choice(available, sampling.classes, replace=False).tolist())
    folder = checkpoint.packed_folder("train").resolve()
    settings = [sampling.classes, sampling.images, checkpoint.validation_resize]
    content = data.manifest.model_dump(mode="json", include={"fingerprint", "classes", "splits", "checksums"})
    code = [checksum(Path(inspect.getfile(part))) for part in _CHOOSING_CODE]
    kept = Steps(
        folder.with_name(f".{folder.name}.classes-{short_hash(settings)}.json"),
        origin=[settings, content, code],
        save_every_seconds=np.inf,
    )
    is_new = not len(kept)
    classes: list[int] = kept.once("classes", lambda: _least_correlated(data, sampling).tolist())
    if is_new:
        with suppress(OSError, UserError):  # where nothing can be written, each job chooses for itself
            kept.save()
    return classes


def _least_correlated(data: Images, sampling: Sampling) -> np.ndarray:
    labels, available = data.packed.labels, len(data.manifest.classes)
    means = None
    for label in range(available):
        members = np.flatnonzero(labels == label)[: sampling.images]
        total = torch.stack([data.plain(batch).sum(dim=0) for batch in _in_batches(members)]).sum(dim=0)
        means = np.empty((available, total.numel()), np.float32) if means is None else means
        means[label] = total.flatten().cpu().numpy() / len(members)
    assert means is not None
    return least_correlated_classes(means, sampling.classes)


# An edit of any of these functions' files makes a kept choice of classes stale.
_CHOOSING_CODE = _least_correlated, least_correlated_classes, Images.plain, with_short_side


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
