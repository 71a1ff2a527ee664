"""The host's cost of feeding photographs to a GPU. It is measured in CPU time."""

import resource
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from divnorm.bench.result import BenchmarkResult, Ratio
from divnorm.data.images import PHOTO_SIZE, Integers
from divnorm.data.loader import Batches
from divnorm.data.pack import pack
from divnorm.spec.datasets import DataSpec

SIZES = ((341, 256), (384, 256), (341, 256), (256, 341))  # width and height; the commonest in packed ImageNet
PHOTOGRAPHS, STEPS, THREADS = 32, 12, 4


def results(repeats: int, batch_size: int = 128) -> Iterator[BenchmarkResult]:
    batches = [np.arange(batch_size) % PHOTOGRAPHS] * STEPS
    with tempfile.TemporaryDirectory() as folder:
        # Operations on the meta device compute nothing, so only the host's share is left.
        data = Batches(_photographs(Path(folder)), "train", torch.device("meta"))
        _ours(data, batches[:1])  # pays for late imports
        turns = [
            [_rate(feed, data, batches, threads) for feed, threads in ((_plain, 1), (_ours, 1), (_ours, THREADS))]
            for _ in range(repeats)
        ]
    plain, one_thread, several = (statistics.median(rates) for rates in zip(*turns, strict=True))
    ratios = [
        Ratio("thousand images per core-second, Pillow and torchvision", plain / 1000),
        Ratio("thousand images per core-second, ours with 1 thread", one_thread / 1000),
        Ratio(f"thousand images per core-second, ours with {THREADS} threads", several / 1000),
        Ratio(f"ours with {THREADS} threads over Pillow and torchvision", several / plain),
        Ratio(f"ours with {THREADS} threads over ours with 1", several / one_thread),
    ]
    title = f"The host's share of augmenting generated photographs, a quarter of them portraits: batch {batch_size}"
    yield BenchmarkResult(title, {}, ratios)


def _ours(data: Batches, batches: list[Integers]) -> None:
    draws = [(indices, np.random.default_rng(step)) for step, indices in enumerate(batches)]
    for _ in data.augmented_stream(draws, "resized-crop", workers=1):
        pass


def _plain(data: Batches, batches: list[Integers]) -> None:
    """The usual way, which also resizes on the host."""
    from torchvision.transforms import v2  # takes seconds

    augment = v2.Compose([v2.RandomResizedCrop(PHOTO_SIZE), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    for indices in batches:
        torch.stack([augment(data.packed.image(index)) for index in indices])


def _rate(
    feed: Callable[[Batches, list[Integers]], None], data: Batches, batches: list[Integers], threads: int
) -> float:
    """Images per second of CPU time, of all threads and workers together. Threads that only spin count too."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        start = _cpu_seconds()
        feed(data, batches)
        return sum(map(len, batches)) / (_cpu_seconds() - start)
    finally:
        torch.set_num_threads(before)


def _cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _photographs(folder: Path) -> Path:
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
    return folder / "packed"
