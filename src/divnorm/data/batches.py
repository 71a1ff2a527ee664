"""Augmented batches of packed images, for training."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from torch import Tensor

from divnorm.data.augment import Integers, SmallResampler, draw_crops, resample, resample_each
from divnorm.data.cuts import Cuts, Draw, on_canvas, one_by_one
from divnorm.data.images import PHOTO_SIZE, Images
from divnorm.data.workers import ahead
from divnorm.spec.fields import Augmentation


class Batches(Images):
    @cached_property
    def _small(self) -> SmallResampler:
        return SmallResampler(32, self.device)

    def augmented(self, indices: Integers, kind: Augmentation, rng: np.random.Generator) -> Tensor:
        return next(self.augmented_stream([(indices, rng)], kind))

    def augmented_stream(self, draws: Sequence[Draw], kind: Augmentation, workers: int = 0) -> Iterator[Tensor]:
        """A batch for each draw. With `workers`, photographs are decoded ahead, in that many processes."""
        if self._pixels is not None:
            for indices, rng in draws:
                entries = self._small.entries(draw_crops(kind, np.full((len(indices), 2), 32), rng))
                yield self._small(self._pixels[self._send(indices)], self._send(entries)).div_(255)
            return
        cuts = Cuts(self.packed, draws, kind, map if workers else self._decoders.map)
        in_turn = map(cuts.__getitem__, range(len(cuts)))
        for joined, boxes in ahead(cuts, workers, pinned=self.device.type == "cuda") if workers else in_turn:
            if self.device.type == "cpu":
                yield resample_each(one_by_one(joined, boxes), boxes, PHOTO_SIZE).div_(255)
            else:
                canvas = on_canvas(self._send(joined), boxes, self._send)
                yield resample(canvas, self._send(boxes), PHOTO_SIZE).div_(255)
