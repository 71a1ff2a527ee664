"""The host's cost of feeding photographs to a GPU. It is measured in CPU time."""

import resource
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from divnorm.bench.result import BenchmarkResult, Ratio
from divnorm.data.loader import CropBatches, prepared_ahead
from divnorm.data.pack import pack
from divnorm.data.packed import PackedSplit
from divnorm.spec.datasets import DataSpec

SIZES = ((341, 256), (384, 256), (341, 256), (256, 341))  # the commonest in packed ImageNet
PHOTOGRAPHS, STEPS = 32, 12


def results(repeats: int, batch_size: int = 128) -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as folder:
        packed = _photographs(Path(folder))
        turns = [_feed(packed, batch_size) for _ in range(repeats)]
    ratios = [
        Ratio("thousand images per core-second", statistics.median(rate for rate, _ in turns) / 1000),
        Ratio("padding in what is sent", turns[0][1], at_most=0.01),
    ]
    yield BenchmarkResult(f"Decoding, cutting and handing over generated photographs: batch {batch_size}", {}, ratios)


def _feed(packed: PackedSplit, batch_size: int) -> tuple[float, float]:
    """Images per second of CPU time, of a worker and its parent together; and the share of bytes in no box."""
    draws = [(np.arange(batch_size) % len(packed), np.random.default_rng(step)) for step in range(STEPS)]
    pinned = np.ones(batch_size * 3 * 384 * 384, np.uint8)  # stands in for the copy to page-locked memory
    sent, used, start = 0, 0, _cpu_seconds()
    for pixels, boxes in prepared_ahead(CropBatches(packed, draws, "resized-crop", map), 1, pinned=False):
        pinned[: pixels.numel()] = pixels.numpy().ravel()
        sent, used = sent + pixels.numel(), used + 3 * int(boxes[:, 2:4].prod(1).sum())
    return STEPS * batch_size / (_cpu_seconds() - start), 1 - used / sent


def _cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _photographs(folder: Path) -> PackedSplit:
    """Noise at every scale, with as much detail as makes files of about the size of real ones."""
    rng = np.random.default_rng(0)
    for number in range(PHOTOGRAPHS + 2):
        size = SIZES[number % len(SIZES)]
        pixels = np.full((*size[::-1], 3), 128.0)
        for scale, colours, strength in ((1, 1, 3), (3, 1, 10), (9, 3, 10), (40, 3, 35)):
            noise = rng.normal(0, strength, (colours, size[1] // scale, size[0] // scale)).astype(np.float32)
            pixels += np.dstack([np.asarray(Image.fromarray(plane).resize(size)) for plane in noise])
        path = folder / "source" / ("train" if number < PHOTOGRAPHS else "val") / str(number % 2) / f"{number}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    pack(DataSpec(name="imagenet", short_side=256, jpeg_quality=90), folder / "source", folder / "packed")
    return PackedSplit(folder / "packed", "train")
