"""The host's share of augmenting photographs: decoding them and cutting out their boxes."""

import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from divnorm.data.augment import Crops, Integers, draw_crops
from divnorm.data.images import PHOTO_SIZE
from divnorm.data.packed import PackedSplit
from divnorm.spec.fields import Augmentation

# Longer crops are resized one by one, or a single large original would set the size of the whole batch.
LONGEST_CROP = 352
Draw = tuple[Integers, np.random.Generator]  # a batch's images, and the source of its boxes


@dataclass
class Cuts(Dataset[tuple[Tensor, Tensor]]):
    """For each draw: the boxes' pixels in the corners of an (N, H, W, 3) canvas, and the boxes on that canvas."""

    packed: PackedSplit
    draws: Sequence[Draw]
    kind: Augmentation
    each: Callable[..., Any]  # `map`, or a pool's

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        indices, rng = self.draws[number]
        photos = list(self.each(self.packed.image, indices))
        crops = draw_crops(self.kind, np.array([photo.size[::-1] for photo in photos]), rng)
        pieces = list(map(_cut, photos, crops.corner, crops.extent))
        extent = np.array([piece.shape[:2] for piece in pieces])
        canvas = np.zeros((len(pieces), *extent.max(axis=0), 3), np.uint8)
        for slot, piece in zip(canvas, pieces, strict=True):
            slot[: piece.shape[0], : piece.shape[1]] = piece
        return torch.from_numpy(canvas), torch.from_numpy(Crops(np.zeros_like(extent), extent, crops.flip).boxes())

    def ahead(self, workers: int, *, pinned: bool) -> Iterator[tuple[Tensor, Tensor]]:
        # Forked, so that the workers share the memory maps.
        options: dict[str, Any] = {"multiprocessing_context": "fork", "worker_init_fn": _leave_signals_to_parent}
        return iter(DataLoader(self, batch_size=None, num_workers=workers, pin_memory=pinned, **options))


def _cut(photo: Image.Image, corner: Integers, extent: Integers) -> np.ndarray:
    (top, left), (bottom, right) = corner, corner + extent
    piece = photo.crop((left, top, right, bottom))
    if max(piece.size) > LONGEST_CROP:
        piece = piece.resize((PHOTO_SIZE, PHOTO_SIZE), Image.Resampling.BILINEAR)
    return np.asarray(piece)


def _leave_signals_to_parent(_worker: int) -> None:
    """Slurm warns every process of a job. A worker that died of it would stop the run before it has saved."""
    for kind in (signal.SIGTERM, signal.SIGINT):
        signal.signal(kind, signal.SIG_IGN)
