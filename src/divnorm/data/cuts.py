"""The host's share of augmenting photographs: decoding them and cutting out their boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from divnorm.data.augment import Crops, Integers, draw_crops
from divnorm.data.images import PHOTO_SIZE
from divnorm.data.packed import PackedSplit
from divnorm.data.photos import pixels_of, size_of
from divnorm.data.pictures import Pixels
from divnorm.spec.fields import Augmentation

# Longer crops are resized one by one, or a single large original would set the size of the whole batch.
LONGEST_CROP = 352
Draw = tuple[Integers, np.random.Generator]  # a batch's images, and the source of its boxes


@dataclass
class Cuts(Dataset[tuple[Tensor, Tensor]]):
    """For each draw: the boxes' bytes end to end, and each box's (0, 0, height, width, flip).

    One spare row follows the last box, for `on_canvas`.
    """

    packed: PackedSplit
    draws: Sequence[Draw]
    kind: Augmentation
    each: Callable[..., Any]  # `map`, or a pool's

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        indices, rng = self.draws[number]
        files = [self.packed.content(index) for index in indices]
        crops = draw_crops(self.kind, np.array([size_of(file) for file in files]), rng)
        extent = np.where(crops.extent.max(axis=1, keepdims=True) > LONGEST_CROP, PHOTO_SIZE, crops.extent)
        ends = np.cumsum(3 * extent.prod(axis=1))
        joined = np.empty(ends[-1] + 3 * extent[:, 1].max(), np.uint8)
        joined[ends[-1] :] = 0
        slots = [slot.reshape(*size, 3) for slot, size in zip(np.split(joined, ends), extent, strict=False)]
        list(self.each(_cut, files, crops.corner.tolist(), crops.extent.tolist(), slots))
        return torch.from_numpy(joined), torch.from_numpy(Crops(np.zeros_like(extent), extent, crops.flip).boxes())


def _cut(file: bytes, corner: list[int], extent: list[int], slot: Pixels) -> None:
    photo, (top, left), (height, width) = pixels_of(file), corner, extent
    piece = photo[top : top + height, left : left + width]
    if min(corner) >= 0 and piece.shape == slot.shape == (height, width, 3):
        slot[:] = piece
    else:  # the box is too long, or leaves the photograph
        padded = Image.fromarray(photo).crop((left, top, left + width, top + height))
        slot[:] = np.asarray(padded.resize(slot.shape[1::-1], Image.Resampling.BILINEAR))


def one_by_one(joined: Tensor, boxes: Tensor) -> list[Tensor]:
    """(height, width, 3) views of the boxes."""
    sizes, starts = boxes[:, 2:4].tolist(), _starts(boxes).tolist()
    return [joined[start : start + 3 * h * w].view(h, w, 3) for start, (h, w) in zip(starts, sizes, strict=True)]


def on_canvas(joined: Tensor, boxes: Tensor, send: Callable[[Tensor], Tensor]) -> Tensor:
    """The boxes in the corners of an (N, H, W, 3) canvas, in one operation on the device that `joined` is on.

    Each row runs on into the bytes after it, so what lies outside a box is not black. Resampling gives it no weight.
    """
    heights, widths = boxes[:, 2:3], boxes[:, 3:4]
    rows = _starts(boxes)[:, None] + 3 * widths * torch.arange(int(heights.max())).minimum(heights - 1)
    return joined.unfold(0, 3 * int(widths.max()), 1)[send(rows)].unflatten(2, (-1, 3))


def _starts(boxes: Tensor) -> Tensor:
    sizes = 3 * boxes[:, 2] * boxes[:, 3]
    return sizes.cumsum(0) - sizes
