"""Decoding and cutting photographs ahead of the steps."""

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

from divnorm.bench import loader
from divnorm.data.augment import draw_crops, resample
from divnorm.data.loader import CropBatches, on_canvas, one_by_one, pixels_of, size_of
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
    joined, boxes = CropBatches(split, [(indices, np.random.default_rng(2))], kind, map)[0]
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
    assert torch.equal(resample(on_canvas(joined, boxes, lambda rows: rows), boxes, 224), resample(black, boxes, 224))


def test_the_benchmark_counts_the_padding(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "PHOTOGRAPHS", 4)
    monkeypatch.setattr(loader, "STEPS", 1)
    split = loader._photographs(tmp_path)
    assert 25_000 < np.mean([len(split.content(index)) for index in range(4)]) < 45_000
    (outcome,) = loader.results(repeats=1, batch_size=4)
    rate, padding = (each.value for each in outcome.ratios)
    assert rate > 0 and 0 < padding < 0.01
