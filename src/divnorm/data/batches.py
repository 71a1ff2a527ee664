"""Batches of packed images on a device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from divnorm.config.recipe_sections import Augmentation
from divnorm.data.augment import Crops, Integers, draw_crops, resample
from divnorm.data.manifest import Split
from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import with_short_side

PHOTO_SIZE, VALIDATION_SIDE = 224, 256
# Longer crops are resized one by one, or a single large original would set the size of the whole batch.
LONGEST_CROP = 352


class Batches:
    """Gives (N, 3, S, S) images in [0, 1]. Small images stay on the device; photographs are decoded in threads."""

    def __init__(self, folder: Path, split: Split, device: torch.device, *, resize: str = "short-side") -> None:
        self.packed = PackedSplit(folder, split)
        self.manifest = self.packed.manifest
        self.device = device
        self._resize = resize
        self._mean = torch.tensor(self.manifest.mean, device=device).view(3, 1, 1)
        self._std = torch.tensor(self.manifest.std, device=device).view(3, 1, 1)
        self._pixels = self._send(self.packed.all_pixels()) if self.manifest.encoding == "raw" else None
        self._decoders = ThreadPoolExecutor(torch.get_num_threads())

    def __len__(self) -> int:
        return len(self.packed)

    def in_order(self, batch_size: int, count: int | None = None) -> Iterator[Integers]:
        """Indices of the first `count` images, or of all, in batches."""
        stop = min(count or len(self), len(self))
        return (np.arange(start, min(start + batch_size, stop)) for start in range(0, stop, batch_size))

    def labels(self, indices: Integers) -> Tensor:
        return self._send(self.packed.labels[indices])

    def standardise(self, images: Tensor) -> Tensor:
        return ((images - self._mean) / self._std).contiguous(memory_format=torch.channels_last)

    def plain(self, indices: Integers) -> Tensor:
        """Small images as they are; photographs resized to 256 and cropped to their central 224."""
        if self._pixels is not None:
            pixels = self._pixels[self._send(indices)]
        else:
            pixels = self._send(np.stack(list(self._decoders.map(self._centre_crop, indices))))
        return pixels.permute(0, 3, 1, 2) / 255

    def augmented(self, indices: Integers, kind: Augmentation, rng: np.random.Generator) -> Tensor:
        if self._pixels is not None:
            crops = draw_crops(kind, np.full((len(indices), 2), 32), rng)
            return self._resample(self._pixels[self._send(indices)], crops, 32)
        photos = list(self._decoders.map(self.packed.image, indices))
        crops = draw_crops(kind, np.array([photo.size[::-1] for photo in photos]), rng)
        canvas, crops = _on_one_canvas(photos, crops)
        return self._resample(self._send(canvas), crops, PHOTO_SIZE)

    def _resample(self, pixels: Tensor, crops: Crops, size: int) -> Tensor:
        boxes = self._send(np.column_stack([crops.corner, crops.extent, crops.flip]))
        if pixels.shape[1:3] == (size, size) and (crops.extent == size).all() and not crops.corner.any():
            return torch.where(boxes[:, 4, None, None, None] > 0, pixels.flip(2), pixels).permute(0, 3, 1, 2) / 255
        return resample(pixels, boxes, size) / 255

    def _centre_crop(self, index: int) -> np.ndarray:
        photo = self.packed.image(index)
        if self._resize == "square":
            photo = photo.resize((VALIDATION_SIDE, VALIDATION_SIDE), Image.Resampling.BILINEAR)
        else:
            photo = with_short_side(photo, VALIDATION_SIDE)
        left, top = (round((side - PHOTO_SIZE) / 2) for side in photo.size)
        return np.asarray(photo.crop((left, top, left + PHOTO_SIZE, top + PHOTO_SIZE)))

    def _send(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        # From pinned memory the copy does not make the host wait for the device.
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor


def _on_one_canvas(photos: list[Image.Image], crops: Crops) -> tuple[np.ndarray, Crops]:
    """Cut out each box and lay it in the corner of an (N, H, W, 3) array."""
    cut = []
    for photo, (top, left), (height, width) in zip(photos, crops.corner, crops.extent, strict=True):
        piece = photo.crop((left, top, left + width, top + height))
        if max(piece.size) > LONGEST_CROP:
            piece = piece.resize((PHOTO_SIZE, PHOTO_SIZE), Image.Resampling.BILINEAR)
        cut.append(np.asarray(piece))
    extent = np.array([piece.shape[:2] for piece in cut])
    canvas = np.zeros((len(cut), *extent.max(axis=0), 3), np.uint8)
    for slot, pixels in zip(canvas, cut, strict=True):
        slot[: pixels.shape[0], : pixels.shape[1]] = pixels
    return canvas, Crops(np.zeros_like(extent), extent, crops.flip)
