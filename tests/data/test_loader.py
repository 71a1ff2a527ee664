"""Decoding and cutting photographs ahead of the steps."""

import copy
import io
import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from helpers import as_folders, pictures
from PIL import Image
from torch.overrides import TorchFunctionMode

from divnorm.bench import loader
from divnorm.data.augment import draw_crops, resample
from divnorm.data.images import Images
from divnorm.data.loader import Batches, CropBatches, on_canvas, one_by_one, pixels_of, size_of
from divnorm.data.pack import pack
from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import decode
from divnorm.spec.datasets import DataSpec

JOB = """
import multiprocessing, os, pathlib, signal, sys, time, numpy, torch
from divnorm.data.loader import Batches

data = Batches(pathlib.Path(sys.argv[1]), "train", torch.device("cpu"))
draws = [(numpy.arange(2), numpy.random.default_rng(step)) for step in range(30)]

def epoch(kind, victims):
    for step, _ in enumerate(data.augmented_stream(draws, "resized-crop", 2)):
        for worker in multiprocessing.active_children()[:victims] if step == 3 else ():
            if kind == signal.SIGKILL:
                print("killing", flush=True)
                os.kill(worker.pid, kind)
                time.sleep(float(sys.argv[2]))
            else:
                os.system(f"kill -{kind} {worker.pid}")
    print("steps:", step + 1, flush=True)

epoch(signal.SIGTERM.value, 2)
epoch(signal.SIGINT.value, 2)
epoch(signal.SIGKILL.value, 1)
"""


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    source = as_folders(pictures(2), folder / "source")
    rng = np.random.default_rng(0)
    for path, size in zip(source.glob("train/*/*"), [(256, 341), (384, 256), (700, 900), (9, 300)], strict=False):
        Image.fromarray(rng.integers(0, 256, (*size, 3), dtype=np.uint8)).save(path, "JPEG")
    pack(DataSpec(name="imagenette"), source, folder / "packed")
    return folder / "packed"


@pytest.mark.skipif(sys.platform != "linux", reason="workers feed only CUDA devices")
@pytest.mark.parametrize("during", ["a step", "the fetching of a batch"])
def test_workers_outlive_a_warning_and_a_job_ends_when_one_dies(packed, during):
    command = [sys.executable, "-c", JOB, packed, "60" if during == "a step" else "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0) as job:
        try:
            said, error = job.communicate(timeout=90)  # the pipes close only when every worker has gone
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    assert (said, job.returncode) == ("steps: 30\n" * 2 + "killing\n", 1)
    if during == "a step":  # otherwise the broken connection to the worker may be noticed first
        assert "DataLoader worker" in error


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *(("RGB", {"format": "JPEG", "subsampling": subsampling}) for subsampling in range(3)),
        ("RGB", {"format": "JPEG", "progressive": True}),
        ("RGB", {"format": "JPEG", "keep_rgb": True}),
        ("L", {"format": "JPEG"}),
        ("CMYK", {"format": "JPEG"}),
        ("RGBA", {"format": "PNG"}),
    ],
)
@pytest.mark.parametrize("size", [(37, 51), (1, 3)])
def test_the_quick_decoder_gives_pillows_pixels(mode, options, size):
    stream = io.BytesIO()
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8)
    Image.fromarray(noise).convert(mode).save(stream, **options)
    with_stray_bytes = stream.getvalue().replace(b"\xff\xdb", b"stray\xff\xdb", mode != "RGBA")
    for content in (stream.getvalue(), with_stray_bytes):
        assert size_of(content) == size
        np.testing.assert_array_equal(pixels_of(content), np.asarray(decode(content)))


def test_and_so_it_does_for_real_photographs(test_data):
    for path in sorted(test_data.glob("data/imagenette/val/*/*"))[::4]:
        np.testing.assert_array_equal(pixels_of(path.read_bytes()), np.asarray(Image.open(path).convert("RGB")))


@pytest.mark.parametrize("kind", ["resized-crop", "pad-crop", "flip"])
def test_only_the_boxes_are_sent_and_a_gpu_makes_the_same_of_them_as_of_a_black_canvas(packed, kind):
    split, indices = PackedSplit(packed, "train"), np.arange(8)
    joined, boxes, rows = CropBatches(split, [(indices, np.random.default_rng(2))], kind, map)[0]
    photos = [split.image(index) for index in indices]
    crops = draw_crops(kind, np.array([photo.size[::-1] for photo in photos]), np.random.default_rng(2))
    black, sent = torch.zeros(8, *boxes[:, 2:4].amax(0), 3, dtype=torch.uint8), 0
    for slot, found, photo, (top, left, height, width, _) in zip(
        black, one_by_one(joined, boxes), photos, crops.boxes(), strict=True
    ):
        piece = photo.crop((left, top, left + width, top + height))
        piece = piece.resize((224, 224), Image.Resampling.BILINEAR) if max(piece.size) > 352 else piece
        np.testing.assert_array_equal(found, np.asarray(piece))
        slot[: piece.height, : piece.width] = found
        sent += found.numel()
    assert len(joined) - sent <= 3 * 352
    assert torch.equal(resample(on_canvas(joined, boxes, rows), boxes, 224), resample(black, boxes, 224))


class LargestOnHost(TorchFunctionMode):
    elements = 0

    def __torch_function__(self, function, _types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor) and result.is_cpu and not any(result is each for each in arguments):
            self.elements = max(self.elements, result.numel())
        return result


def test_feeding_a_device_with_portraits_wakes_none_of_torchs_threads(tmp_path, monkeypatch):
    """Torch shares an operation among its threads from 32,768 elements."""
    source = as_folders(pictures(1), tmp_path / "source")
    Image.new("RGB", (256, 341)).save(next(source.glob("train/bear/*")))
    pack(DataSpec(name="imagenette"), source, tmp_path / "packed")
    data = Batches(tmp_path / "packed", "train", torch.device("meta"))
    draws = [(np.arange(128) % 4, np.random.default_rng(0))]
    assert CropBatches(data.packed, copy.deepcopy(draws), "resized-crop", map)[0][2].numel() > 32_768
    monkeypatch.setattr("divnorm.data.loader.resample", lambda canvas, *_: canvas.float())  # the device's work
    with LargestOnHost() as largest:
        list(data.augmented_stream(draws, "resized-crop", workers=1))
    assert 0 < largest.elements <= 128


@pytest.mark.parametrize(
    ("split", "room", "again"), [("validation", 50_000, 0), ("validation", 4, 5), ("train", 50_000, 8)]
)
def test_validation_photographs_are_decoded_once_as_far_as_there_is_room(packed, split, room, again, monkeypatch):
    monkeypatch.setattr("divnorm.data.loader.KEPT_VALIDATION_IMAGES", room)
    expected = Images(packed, split, torch.device("cpu")).plain(np.arange(8))
    data, decoded = Batches(packed, split, torch.device("cpu")), []
    monkeypatch.setattr("divnorm.data.packed.decode", lambda content: decoded.append(1) or decode(content))
    for _ in range(2):
        batches = [data.plain(indices) for indices in data.in_order(3)]
        assert torch.equal(torch.cat(batches), expected)
        batches[0].zero_()  # what a caller does with a batch does not reach the next epoch
    assert len(decoded) == 8 + again


def test_the_benchmark_has_photographs_like_real_ones_and_gives_its_ratios(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "PHOTOGRAPHS", 4)
    monkeypatch.setattr(loader, "STEPS", 1)
    split = PackedSplit(loader._photographs(tmp_path), "train")
    assert 25_000 < np.mean([len(split.content(index)) for index in range(4)]) < 45_000
    assert sum(split.image(index).height > split.image(index).width for index in range(4)) == 1
    (result,) = loader.results(repeats=1, batch_size=4)
    plain, one_thread, several, *ratios = (each.value for each in result.ratios)
    assert ratios == pytest.approx([several / plain, several / one_thread]) and torch.get_num_threads() == 1
