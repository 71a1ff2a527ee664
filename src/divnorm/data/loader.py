"""Augmented batches for training. The host decodes photographs and cuts out their boxes, and the device resizes."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from divnorm.data.augment import Crops, Integers, SmallResampler, draw_crops, resample, resample_each
from divnorm.data.images import PHOTO_SIZE, Images
from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import Pixels, decode
from divnorm.spec.fields import Augmentation

# Longer crops are resized one by one, or a single large original would set the size of the whole batch.
LONGEST_CROP = 352
KEPT_VALIDATION_IMAGES = 50_000  # all of ImageNet's, which take 7.5 GB
BatchDraw = tuple[Integers, np.random.Generator]  # a batch's images, and the source of its boxes
Batch = TypeVar("Batch")
_STOPS = {signal.SIGTERM, signal.SIGINT}


class Batches(Images):
    """Packed images with random crops and flips. Validation photographs are decoded once, and kept for later epochs."""

    @cached_property
    def _small(self) -> SmallResampler:
        return SmallResampler(32, self.device)

    @cached_property
    def _kept(self) -> tuple[Pixels, NDArray[np.bool_]]:
        """Room for the first images, and which of them are in it."""
        count = min(len(self), KEPT_VALIDATION_IMAGES) if self.packed.split == "validation" else 0
        return np.empty((count, PHOTO_SIZE, PHOTO_SIZE, 3), np.uint8), np.zeros(count, bool)

    def _centre_crops(self, indices: Integers) -> Pixels:
        kept, is_kept = self._kept
        if indices.max() >= len(kept):
            return super()._centre_crops(indices)
        if not is_kept[indices].all():
            kept[indices], is_kept[indices] = super()._centre_crops(indices), True
        return kept[indices]

    def cropper(self, kind: Augmentation, rng: np.random.Generator) -> Callable[[Integers], Tensor]:
        """Draws one crop and flip for each small image, and gives those images by index, however they are batched."""
        pixels = self._pixels
        assert pixels is not None
        entries = self._small.entries(draw_crops(kind, np.full((len(self), 2), 32), rng))
        return lambda indices: self._small(pixels[self._send(indices)], self._send(entries[:, indices])).div_(255)

    def augmented_stream(self, draws: Sequence[BatchDraw], kind: Augmentation, workers: int = 0) -> Iterator[Tensor]:
        """A batch for each draw. With `workers`, photographs are decoded ahead, in that many processes."""
        if self._pixels is not None:
            for indices, rng in draws:
                entries = self._small.entries(draw_crops(kind, np.full((len(indices), 2), 32), rng))
                yield self._small(self._pixels[self._send(indices)], self._send(entries)).div_(255)
            return
        crops = CropBatches(self.packed, draws, kind, map if workers else self._decoders.map)
        in_turn = map(crops.__getitem__, range(len(crops)))
        pinned = self.device.type == "cuda"
        for joined, boxes, rows in prepared_ahead(crops, workers, pinned=pinned) if workers else in_turn:
            if self.device.type == "cpu":
                yield resample_each(one_by_one(joined, boxes), boxes, PHOTO_SIZE).div_(255)
            else:
                canvas = on_canvas(self._send(joined), boxes, self._send(rows))
                yield resample(canvas, self._send(boxes), PHOTO_SIZE).div_(255)


@dataclass
class CropBatches(Dataset[tuple[Tensor, Tensor, Tensor]]):
    """For each draw: the boxes' bytes end to end, each box's (0, 0, height, width, flip), and where its rows start.

    One spare row follows the last box, for `on_canvas`. The rows' starts are worked out here, with NumPy. In the
    training process they would wake all of torch's threads, which then spin on the cores that the decoders need.
    """

    packed: PackedSplit
    draws: Sequence[BatchDraw]
    kind: Augmentation
    each: Callable[..., Any]  # `map`, or a pool's

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor, Tensor]:
        indices, rng = self.draws[number]
        files = [self.packed.content(index) for index in indices]
        crops = draw_crops(self.kind, np.array([size_of(file) for file in files]), rng)
        extent = np.where(crops.extent.max(axis=1, keepdims=True) > LONGEST_CROP, PHOTO_SIZE, crops.extent)
        ends = np.cumsum(3 * extent.prod(axis=1))
        joined = np.empty(ends[-1] + 3 * extent[:, 1].max(), np.uint8)
        joined[ends[-1] :] = 0
        slots = [slot.reshape(*size, 3) for slot, size in zip(np.split(joined, ends), extent, strict=False)]
        list(self.each(_cut, files, crops.corner.tolist(), crops.extent.tolist(), slots))
        boxes = Crops(np.zeros_like(extent), extent, crops.flip).boxes()
        heights, widths = extent[:, :1], extent[:, 1:]
        rows = ends[:, None] - 3 * widths * np.maximum(heights - np.arange(heights.max()), 1)  # the last row repeats
        return torch.from_numpy(joined), torch.from_numpy(boxes), torch.from_numpy(rows)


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
    sizes = boxes[:, 2:4].tolist()
    lengths = [3 * height * width for height, width in sizes]
    return [box.view(*size, 3) for box, size in zip(joined[: sum(lengths)].split(lengths), sizes, strict=True)]


def on_canvas(joined: Tensor, boxes: Tensor, rows: Tensor) -> Tensor:
    """The boxes in the corners of an (N, H, W, 3) canvas, in one operation on the device of `joined` and `rows`.

    Each row runs on into the bytes after it, so what lies outside a box is not black. Resampling gives it no weight.
    """
    return joined.unfold(0, 3 * int(boxes[:, 3].max()), 1)[rows].unflatten(2, (-1, 3))


def size_of(content: bytes) -> tuple[int, int]:
    """Height and width."""
    with suppress(ValueError):
        return simplejpeg.decode_jpeg_header(content)[:2]
    return Image.open(io.BytesIO(content)).size[::-1]


def pixels_of(content: bytes) -> Pixels:
    """The same pixels as `decode` gives, in little over half the time.

    Only a set that keeps its originals holds anything but plain JPEG, such as PNG, CMYK or a flawed file.
    """
    with suppress(ValueError):
        if simplejpeg.decode_jpeg_header(content)[2] in ("YCbCr", "Gray"):
            return simplejpeg.decode_jpeg(content)
    return np.asarray(decode(content))


def prepared_ahead(batches: Dataset[Batch], workers: int, *, pinned: bool) -> Iterator[Batch]:
    """Prepares the batches in processes that only their parent can stop.

    Slurm warns every process of a job, and a worker that died of it would stop the run before it has saved. But a
    worker cannot ignore SIGTERM: at exit Python ends its children with that signal, and waits for them.
    """
    loader = DataLoader(
        batches,
        batch_size=None,
        num_workers=workers,
        pin_memory=pinned,
        multiprocessing_context="fork",  # so that the workers share the memory maps
        worker_init_fn=partial(_listen_to, os.getpid()),
    )
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # the workers inherit this from their first instant
    try:
        return iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _listen_to(parent: int, _worker: int) -> None:
    if sys.platform == "linux":  # macOS cannot tell who sent a signal, and has no CUDA for workers to feed

        def wait() -> None:
            while signal.sigwaitinfo(_STOPS).si_pid != parent:
                pass
            os._exit(0)

        threading.Thread(target=wait, daemon=True).start()
