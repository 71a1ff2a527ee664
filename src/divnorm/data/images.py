"""Packed images on a device, as validation and the measurements see them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import with_short_side, without_far_ends
from divnorm.results.input_spec import InputSpec
from divnorm.results.manifest import Split

Integers = NDArray[np.int64]
PHOTO_SIZE = 224
VALIDATION_SIDE = 256


class Images:
    """Gives (N, 3, S, S) images in [0, 1]. Small images stay on the device; photographs are decoded in threads."""

    def __init__(
        self,
        folder: Path,
        split: Split,
        device: torch.device,
        *,
        resize: str = "short-side",
        standard: InputSpec | None = None,
    ) -> None:
        """`standard` has the mean and spread to standardise with, if they are not the data set's own."""
        self.packed = PackedSplit(folder, split)
        self.manifest = self.packed.manifest
        self.device = device
        self._resize = resize
        self._mean = torch.tensor((standard or self.manifest).mean, device=device).view(3, 1, 1)
        self._std = torch.tensor((standard or self.manifest).std, device=device).view(3, 1, 1)
        self._pixels = self._send(self.packed.all_pixels()) if self.manifest.encoding == "raw" else None
        self._decoders = ThreadPoolExecutor(torch.get_num_threads())

    def __len__(self) -> int:
        return len(self.packed)

    def in_order(self, batch_size: int, count: int | None = None) -> Iterator[Integers]:
        """Indices of the first `count` images, or of all, in batches."""
        stop = min(count or len(self), len(self))
        return (np.arange(start, min(start + batch_size, stop)) for start in range(0, stop, batch_size))

    def standardised(self, batch_size: int, count: int | None) -> Iterator[tuple[Tensor, Tensor]]:
        """The first `count` images, or all, as a network takes them, with their labels."""
        for indices in self.in_order(batch_size, count):
            yield self.standardise(self.plain(indices)), self.labels(indices)

    def labels(self, indices: Integers) -> Tensor:
        return self._send(self.packed.labels[indices])

    def standardise(self, images: Tensor) -> Tensor:
        # Along whole rows and in the images' layout: an innermost loop over three colours would be slow.
        mean, std = (torch.empty_like(images[:1, :, :1]).copy_(each) for each in (self._mean, self._std))
        return (images - mean).div_(std).contiguous(memory_format=torch.channels_last)

    def plain(self, indices: Integers) -> Tensor:
        """Small images as they are; photographs resized to 256 and cropped to their central 224."""
        if self._pixels is not None:
            pixels = self._pixels[self._send(indices)]
        else:
            pixels = self._send(self._centre_crops(indices))
        return pixels.permute(0, 3, 1, 2) / 255

    def _centre_crops(self, indices: Integers) -> np.ndarray:
        return np.stack(list(self._decoders.map(self._centre_crop, indices)))

    def _centre_crop(self, index: int) -> np.ndarray:
        photo = self.packed.image(index)
        if self._resize == "square":
            photo = photo.resize((VALIDATION_SIDE, VALIDATION_SIDE), Image.Resampling.BILINEAR)
        else:
            photo = with_short_side(without_far_ends(photo), VALIDATION_SIDE)
        left, top = (round((side - PHOTO_SIZE) / 2) for side in photo.size)
        return np.asarray(photo.crop((left, top, left + PHOTO_SIZE, top + PHOTO_SIZE)))

    def _send(self, array: np.ndarray | Tensor) -> Tensor:
        tensor = torch.as_tensor(array)
        if self.device.type != "cuda":
            return tensor.to(self.device)
        # From pinned memory the copy does not make the host wait for the device.
        return tensor.pin_memory().to(self.device, non_blocking=True)
