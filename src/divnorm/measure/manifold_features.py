"""What a network's operations put out for a sample of images, randomly projected where they are wide."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from divnorm.analysis.manifolds.class_gram import ClassGram
from divnorm.analysis.manifolds.gram import Gram
from divnorm.analysis.manifolds.inputs import as_matrix
from divnorm.analysis.manifolds.projection import random_projection
from divnorm.tracing.activations import record_activations

# Of the activations that are held at once. A pass may hold more, to have room for its widest operation and a fifth.
# At the paper's size, the ReLUs after the first then fit in one pass, and the other ends after one convolution.
HELD_BYTES, MOST_HELD_BYTES = 2_500_000_000, 6_800_000_000
BLOCK_UNITS = 8192


class _Block(NamedTuple):
    operation: str
    units: range


class Features:
    """`pixels` are batches of images in bytes. An operation's result does not depend on which others are asked for."""

    def __init__(
        self,
        model: torch.nn.Module,
        pixels: Sequence[torch.Tensor],
        standardise: Callable[[torch.Tensor], torch.Tensor],
        operations: Sequence[str],
    ) -> None:
        self._model, self._pixels, self._standardise = model, pixels, standardise
        self._images = sum(len(batch) for batch in pixels)
        first = next(self._outputs([pixels[0][:1]], operations))
        self.units = {operation: first[operation].shape[1] for operation in operations}
        self._passes = self._plan_passes()
        self._held: dict[_Block, np.ndarray] = {}
        self._store: np.ndarray | None = None  # of every pass in turn, since gigabytes of fresh memory take seconds

    def projected(self, operation: str, dimensions: int, seed: int) -> np.ndarray:
        """(images, features). It is quickest to ask for the operations in their order."""
        if self._images > dimensions:  # the Gram matrix would be larger than the result
            return self.projected_plainly(operation, dimensions, seed)
        if self.units[operation] <= dimensions:
            return self._whole(operation)
        gram = Gram(self._images)
        for block in self._blocks(operation):
            gram.add(block)
        drawn = gram.random_projection(dimensions=dimensions, seed=seed)
        return self.projected_plainly(operation, dimensions, seed) if drawn is None else drawn

    def projected_by_class(self, operation: str, dimensions: int, seed: int, *, classes: int) -> np.ndarray:
        """As `projected` and far quicker, but only for the mean-field measures. The images come class by class."""
        if self.units[operation] <= dimensions:
            return self._whole(operation)
        gram = ClassGram(classes, self._images // classes)
        for block in self._blocks(operation):
            gram.add(block)
        return gram.random_projection(dimensions=dimensions, seed=seed)

    def projected_plainly(self, operation: str, dimensions: int, seed: int) -> np.ndarray:
        """In a pass of its own. Each chunk of images draws the directions again."""
        self._held, self._store = {}, None
        units, batch_size = self.units[operation], len(self._pixels[0])
        per_chunk = max(1, HELD_BYTES // (4 * units * batch_size))
        buffer = np.empty((min(per_chunk * batch_size, self._images), units), np.float32)
        projected = []
        for start in range(0, len(self._pixels), per_chunk):
            filled = 0
            for outputs in self._outputs(self._pixels[start : start + per_chunk], [operation]):
                buffer[filled : filled + len(outputs[operation])] = outputs[operation]
                filled += len(outputs[operation])
            projected.append(np.array(random_projection(buffer[:filled], dimensions=dimensions, seed=seed)))
        return np.concatenate(projected)

    def _whole(self, operation: str) -> np.ndarray:
        return as_matrix(np.hstack([block.copy() for block in self._blocks(operation)]), "features")

    def _plan_passes(self) -> dict[_Block, list[_Block]]:
        """For each block, all that are recorded with it.

        A pass ends at its last operation, so passes are filled from the end: the fewest then run the whole network.
        """
        blocks = [
            _Block(operation, range(start, min(start + BLOCK_UNITS, units)))
            for operation, units in self.units.items()
            for start in range(0, units, BLOCK_UNITS)
        ]
        room = np.clip(1.2 * 4 * self._images * max(self.units.values()), HELD_BYTES, MOST_HELD_BYTES)
        passes: dict[_Block, list[_Block]] = {}
        together: list[_Block] = []
        held = 0
        for block in reversed(blocks):
            size = 4 * self._images * len(block.units)
            if held + size > room:
                together, held = [], 0
            together.append(block)
            held += size
            passes[block] = together
        return {block: passes[block] for block in blocks}

    def _blocks(self, operation: str) -> Iterator[np.ndarray]:
        """Each may be overwritten when the next is asked for."""
        for block, together in self._passes.items():
            if block.operation == operation:
                if block not in self._held:
                    self._record(together)
                yield self._held.pop(block)

    def _record(self, blocks: list[_Block]) -> None:
        self._held = {}
        if self._store is None:
            most = max(sum(len(block.units) for block in together) for together in self._passes.values())
            self._store = np.empty(self._images * most, np.float32)
        parts = np.split(self._store, self._images * np.cumsum([len(block.units) for block in blocks]))[:-1]
        held = {block: part.reshape(self._images, -1) for block, part in zip(blocks, parts, strict=True)}
        filled = 0
        operations = list({block.operation for block in blocks})
        for batch, outputs in zip(self._pixels, self._outputs(self._pixels, operations), strict=True):
            for (operation, units), values in held.items():
                values[filled : filled + len(batch)] = outputs[operation][:, units.start : units.stop]
            filled += len(batch)
        self._held = held

    def _outputs(self, pixels: Sequence[torch.Tensor], operations: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        images = (self._standardise(batch / 255) for batch in pixels)
        for outputs in record_activations(self._model, images, operations=operations):
            yield {operation: output.flatten(1).cpu().numpy() for operation, output in outputs.items()}
