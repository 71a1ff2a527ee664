"""Crops and flips: drawn on the host, applied to a whole batch on the training device."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from divnorm.data.images import Integers as Integers
from divnorm.spec.fields import Augmentation

AREA, ASPECT, TRIES = (0.08, 1.0), (3 / 4, 4 / 3), 10


@dataclass(frozen=True)
class Crops:
    corner: Integers  # (N, 2): top, left. A box that leaves the image is padded with black.
    extent: Integers  # (N, 2): height, width
    flip: NDArray[np.bool_]

    def boxes(self) -> Integers:
        return np.column_stack([self.corner, self.extent, self.flip])


def draw_crops(kind: Augmentation, sizes: Integers, rng: np.random.Generator) -> Crops:
    """A random box and flip for each of the (height, width) `sizes`."""
    flip = rng.random(len(sizes)) < 0.5
    if kind == "resized-crop":
        return Crops(*_resized_boxes(sizes, rng), flip)
    side = sizes.min(axis=1, keepdims=True).repeat(2, axis=1)
    corner = (sizes - side) // 2
    if kind == "pad-crop":
        corner = corner + rng.integers(-(side // 8), side // 8, endpoint=True)
    return Crops(corner, side, flip)


def _resized_boxes(sizes: Integers, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """The distribution of torchvision's RandomResizedCrop: the first of ten tries that fits, else the centre."""
    area = sizes.prod(axis=1)[:, None] * rng.uniform(*AREA, (len(sizes), TRIES))
    aspect = np.exp(rng.uniform(np.log(ASPECT[0]), np.log(ASPECT[1]), (len(sizes), TRIES)))
    tries = np.sqrt(np.stack([area / aspect, area * aspect], axis=-1)).round().astype(np.int64)
    fits = ((tries > 0) & (tries <= sizes[:, None])).all(axis=-1)
    found = fits.any(axis=1, keepdims=True)

    widest = np.minimum(sizes, (sizes[:, ::-1] * ASPECT[1]).round().astype(np.int64))
    extent = np.where(found, tries[np.arange(len(sizes)), fits.argmax(axis=1)], widest)
    return np.where(found, rng.integers(0, sizes - extent, endpoint=True), (sizes - extent) // 2), extent


def resample(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Crop, resize and flip (N, H, W, 3) images to (N, 3, size, size), in the same units.

    `boxes` is (N, 5): top, left, height, width, flip. Bilinear resizing acts on rows and columns separately,
    so the whole batch takes two matrix products.
    """
    top, left, height, width, flip = boxes.float().unbind(1)
    rows = _weights(top, height, images.shape[1], size)
    columns = _weights(left, width, images.shape[2], size)
    return _weighted(images, rows, torch.where(flip[:, None, None] > 0, columns.flip(1), columns))


class SmallResampler:
    """`resample` for small square images, in four operations: it looks its weights up in a table of all there are."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._size, self._margin = size, size // 8  # a box may start this far outside
        starts, lengths = torch.arange(-self._margin, size, device=device), torch.arange(1, size + 1, device=device)
        weights = _weights(starts.repeat_interleave(size).float(), lengths.repeat(len(starts)).float(), size, size)
        self._table = torch.stack([weights, weights.flip(1)], dim=1).flatten(0, 1)

    def entries(self, crops: Crops) -> Integers:
        """(2, N): where the table has the weights of each box's rows and of its columns."""
        rows, columns = 2 * ((crops.corner + self._margin) * self._size + crops.extent - 1).T
        return np.stack([rows, columns + crops.flip])

    def __call__(self, images: Tensor, entries: Tensor) -> Tensor:
        return _weighted(images, *self._table[entries])


def _weighted(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Each product moves the side that it resizes to the end, so nothing needs reordering between them."""
    count, _, width, _ = images.shape
    by_rows = torch.bmm(images.flatten(2).float().mT, rows.mT).view(count, width, -1)
    return torch.bmm(by_rows.mT, columns.mT).view(count, 3, rows.shape[1], columns.shape[1])


def resample_each(images: Tensor | list[Tensor], boxes: Tensor, size: int) -> Tensor:
    """The same, for boxes inside their images. On a CPU it is quicker for photographs, as each stays in the cache."""
    resampled = torch.empty(len(images), size, size, 3).permute(0, 3, 1, 2)
    for slot, image, (top, left, height, width, flip) in zip(resampled, images, boxes.tolist(), strict=True):
        cut = image[None, top : top + height, left : left + width]
        cut = (cut.flip(2) if flip else cut).permute(0, 3, 1, 2).float()
        slot.copy_(interpolate(cut, (size, size), mode="bilinear", antialias=max(height, width) > size)[0])
    return resampled


def _weights(start: Tensor, length: Tensor, pixels: int, size: int) -> Tensor:
    """(N, size, pixels): a triangle around each output pixel, widened when shrinking to avoid aliasing."""
    start, length = start[:, None, None], length[:, None, None]
    step = length / size
    centres = start + step * (torch.arange(size, device=start.device)[:, None] + 0.5)
    positions = torch.arange(pixels, device=start.device) + 0.5
    inside = (positions > start) & (positions < start + length)
    weights = (1 - (positions - centres).abs() / step.clamp(min=1)).clamp_(min=0) * inside
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-6)
