"""Augmented batches of packed images, for training."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from divnorm.data.augment import Integers, draw_crops, resample, resample_each
from divnorm.data.cuts import Cuts, Draw, on_canvas, one_by_one
from divnorm.data.images import PHOTO_SIZE, Images
from divnorm.data.workers import ahead
from divnorm.spec.fields import Augmentation


class Batches(Images):
    def augmented(self, indices: Integers, kind: Augmentation, rng: np.random.Generator) -> Tensor:
        return next(self.augmented_stream([(indices, rng)], kind))

    def augmented_stream(self, draws: Sequence[Draw], kind: Augmentation, workers: int = 0) -> Iterator[Tensor]:
        """A batch for each draw. With `workers`, photographs are decoded ahead, in that many processes."""
        if self._pixels is not None:
            for indices, rng in draws:
                boxes = torch.from_numpy(draw_crops(kind, np.full((len(indices), 2), 32), rng).boxes())
                yield self._resample(self._pixels[self._send(indices)], boxes, 32)
            return
        cuts = Cuts(self.packed, draws, kind, map if workers else self._decoders.map)
        in_turn = map(cuts.__getitem__, range(len(cuts)))
        for joined, boxes in ahead(cuts, workers, pinned=self.device.type == "cuda") if workers else in_turn:
            if self.device.type == "cpu":
                yield resample_each(one_by_one(joined, boxes), boxes, PHOTO_SIZE).div_(255)
            else:
                canvas = on_canvas(self._send(joined), boxes, self._send)
                yield resample(canvas, self._send(boxes), PHOTO_SIZE).div_(255)

    def _resample(self, pixels: Tensor, boxes: Tensor, size: int) -> Tensor:
        """`boxes` are still on the host, where looking at them costs nothing."""
        whole = pixels.shape[1:3] == (size, size) and boxes[:, :4].eq(torch.tensor([0, 0, size, size])).all()
        boxes = self._send(boxes)
        if whole:
            return torch.where(boxes[:, 4, None, None, None] > 0, pixels.flip(2), pixels).permute(0, 3, 1, 2) / 255
        return resample(pixels, boxes, size).div_(255)
