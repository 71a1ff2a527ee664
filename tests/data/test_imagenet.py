"""ImageNet in each layout that people have it in, and packing at scale."""

import hashlib
import io
import json
import os
import struct
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import png
from layouts import (
    CLASS_FOLDERS,
    CLASS_TARS,
    IDS,
    LAYOUTS,
    SHARDS,
    SPEC,
    VALIDATION,
    laid_out,
    parquet_file,
    photograph,
    tar,
    under,
)
from PIL import Image

from divnorm.data import shards
from divnorm.data.layouts.find import open_source, survey
from divnorm.data.loader import Batches
from divnorm.data.pack import pack, write_packed
from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import Picture, Source, chunk_of
from divnorm.errors import UserError


def contents(folder):
    splits = [PackedSplit(folder, split) for split in ("train", "validation")]
    return [(split.labels[index], split.image(index).tobytes()) for split in splits for index in range(len(split))]


@pytest.fixture
def expected(tmp_path):
    return pack(SPEC, laid_out(tmp_path / "plain", LAYOUTS["class folders"]), tmp_path / "expected")


@pytest.mark.parametrize(
    ("layout", "inside"),
    [
        *((name, "") for name in LAYOUTS),
        *(("kaggle", inside) for inside in ("ILSVRC/Data/CLS-LOC", "ILSVRC")),
        *(("official tars", f"ILSVRC2012_img_{split}.tar") for split in ("train", "val")),
        ("tars moved into their folders", "train/ILSVRC2012_img_train.tar"),
        ("class folders", "train"),
        ("a tar for each split", "train.tar"),
        ("parquet", "data/train-00000-of-00001.parquet"),
        ("saved to disk", "train/data-00000-of-00002.arrow"),
        ("hugging face's tars", "data/train_images_0.tar.gz"),
        ("webdataset", "imagenet1k-train-0000.tar"),
    ],
)
def test_every_layout_gives_the_same_set(layout, inside, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SOURCE_BYTES_PER_SHARD", 1)
    monkeypatch.delattr("divnorm.data.layouts.find.unpack")  # all are read in place
    source = laid_out(tmp_path / "mes données", LAYOUTS[layout]) / inside
    found = survey(source, SPEC)
    assert (found.classes, found.training_images, found.validation_images) == (IDS, 9, 6)
    manifest = pack(SPEC, source, tmp_path / "packed", threads=2)
    assert (manifest.fingerprint, manifest.classes, manifest.mean) == (expected.fingerprint, IDS, expected.mean)
    assert contents(tmp_path / "packed") == contents(tmp_path / "expected")
    assert all(np.frombuffer(pixels, np.uint8).mean() // 80 == label for label, pixels in contents(tmp_path / "packed"))
    assert {path.name for path in (tmp_path / "packed").iterdir()} == {"manifest.json", *manifest.files()}


def test_hugging_faces_class_names_become_wordnet_ids(test_data, tmp_path):
    names = ["tench, Tinca tinca", *["crane"] * 998, "toilet tissue, toilet paper"]
    source = laid_out(tmp_path, {f"{split}.parquet": parquet_file([(b"", 0)], names) for split in ("train", "val")})
    ids = (test_data / "reference/shape-bias/imagenet_wnids.txt").read_text().split()
    assert open_source(source, tmp_path).classes == ids


def without(files, word):
    return {name: content for name, content in files.items() if word not in name}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (without(LAYOUTS["flat with a list"], "labels"), "labels cannot be known"),
        (without(LAYOUTS["official tars"], "devkit"), "labels cannot be known"),
        (without(LAYOUTS["official tars"], "img_val"), "lacks ILSVRC2012_img_val.tar"),
        (without(LAYOUTS["class tars"], "meta.mat"), "Cannot read the validation labels"),
        (without(LAYOUTS["class tars"], f"{IDS[0]}.tar"), "which training lacks"),
        (CLASS_FOLDERS | under("val/images", VALIDATION), "labels cannot be known"),
        (LAYOUTS["class folders"] | under("val", VALIDATION), "6 images in no class folder"),
        (LAYOUTS["class tars"] | without(CLASS_FOLDERS, IDS[0]), "half unpacked"),
        (without(LAYOUTS["webdataset"], "0001"), "lacks the train tars numbered 1"),
        (
            without(LAYOUTS["webdataset"], "0002")
            | {"_info.json": json.dumps({"splits": {"train": {"filenames": [*SHARDS], "num_samples": 9}}}).encode()},
            "lacks imagenet1k-train-0002.tar",
        ),
        (LAYOUTS["webdataset"] | {name: each[:1024] for name, each in SHARDS.items()}, "cut short"),
        (LAYOUTS["webdataset"] | {name: each[:1024] + b"x" + each[1025:] for name, each in SHARDS.items()}, "damaged"),
        (LAYOUTS["webdataset"] | {"imagenet1k-validation-00.tar": tar(VALIDATION)}, "has no label"),
        (
            LAYOUTS["webdataset"]
            | {"imagenet1k-train-0003.tar": tar({f"{IDS[0]}_9.jpg": b"", f"{IDS[0]}_9.cls": b"1"})},
            "stands for another class",
        ),
        (without(LAYOUTS["hugging face's tars"], "val_"), "ILSVRC2012_test_00000001.JPEG in .* has no label"),
        (without(LAYOUTS["saved to disk"], "00001-of-00002"), "1 train files, whose names say that there should be 2"),
        (
            dict.fromkeys(LAYOUTS["parquet"], b"version https://git-lfs.github.com/spec/v1"),
            "git lfs pull",
        ),
        (
            without(LAYOUTS["class folders"], f"val/{IDS[0]}"),
            f"Training has {', '.join(IDS)}. Validation has {IDS[1]}, ",
        ),
        (LAYOUTS["flat with a list"] | {"val/other.jpg": b""}, "other.jpg has no label"),
        (LAYOUTS["official tars"] | {"ILSVRC2012_img_train.tar": tar(CLASS_TARS)[:15_000]}, "img_train.tar as a tar"),
        (LAYOUTS["official tars"] | {"ILSVRC2012_img_train.tar": tar(CLASS_TARS)[: 2 * (512 + 10_240)]}, "cut short"),
        (LAYOUTS["class tars"] | {f"train/{IDS[0]}.tar": CLASS_TARS[f"{IDS[0]}.tar"][:1536]}, f"{IDS[0]}.tar as a tar"),
    ],
)
def test_what_cannot_be_known_is_refused(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        pack(SPEC, laid_out(tmp_path / "source", files), tmp_path / "packed")


def test_a_png_named_jpeg_and_hidden_files_change_nothing(expected, tmp_path):
    files = LAYOUTS["class folders"] | {
        f"train/{IDS[0]}/._x.JPEG": b"x",
        f"val/{IDS[1]}/.ipynb_checkpoints/x.png": b"x",
    }
    name = f"train/{IDS[1]}/{IDS[1]}_0.JPEG"
    files[name] = png(np.asarray(Image.open(io.BytesIO(files[name]))))
    assert pack(SPEC, laid_out(tmp_path / "odd", files), tmp_path / "packed").fingerprint == expected.fingerprint


@pytest.mark.parametrize("remedy", ["skip", "remove"])
def test_unreadable_images_are_all_named_and_packing_goes_on_from_there(remedy, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SOURCE_BYTES_PER_SHARD", 1)
    bad = {f"train/{IDS[1]}/cut.JPEG": photograph(1, 50)[:900], f"val/{IDS[2]}/empty.jpg": b""}
    source = laid_out(tmp_path / "source", LAYOUTS["class folders"] | bad)
    with pytest.raises(UserError, match=r"read: 2\..*skip_unreadable.*\n.*cut.JPEG is damaged.*\n.*empty.jpg"):
        pack(SPEC, source, tmp_path / "packed")
    before = {path.name: path.stat().st_mtime_ns for path in tmp_path.glob(".packed.packing/*.arrow")}
    for name in bad if remedy == "remove" else ():
        (source / name).unlink()
    manifest = pack(SPEC, source, tmp_path / "packed", skip_unreadable=remedy == "skip")
    assert manifest.fingerprint == expected.fingerprint
    assert [len(split.skipped) for split in manifest.splits.values()] == [remedy == "skip"] * 2
    again = [name for name, time in before.items() if (tmp_path / "packed" / name).stat().st_mtime_ns != time]
    assert (len(before), len(again)) == (6, 2 * (remedy == "remove"))


def test_workers_give_the_batches_that_one_process_does(expected, tmp_path):
    data = Batches(tmp_path / "expected", "train", torch.device("cpu"))

    def stream(workers):
        draws = [(np.arange(start, start + 3), np.random.default_rng(start)) for start in (0, 3, 6)]
        return torch.cat(list(data.augmented_stream(draws, "resized-crop", workers)))

    assert torch.equal(stream(2), stream(0))


# Counts what Python, NumPy and Arrow allocate, which repeats to a kilobyte. Resident memory varies by megabytes.
PEAK_BYTES_OF_EACH_PACKING = """
import pathlib, sys, tracemalloc, pyarrow
from divnorm.data.pack import DataSpec, pack

tracemalloc.start()
for source in map(pathlib.Path, sys.argv[1:]):
    tracemalloc.clear_traces()
    pack(DataSpec(name="imagenet", short_side=256, jpeg_quality=90), source, source.with_suffix(".packed"))
    print(tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory())
"""


def test_packing_keeps_only_each_images_key_in_memory(tmp_path):
    sources = []
    for classes in (2, 3, 9):  # the first pays for late imports
        source = tmp_path / f"source{classes}"
        for label in range(classes):
            laid_out(source, {f"val/c{label}/0.JPEG": photograph(0, 0), f"train/c{label}/0.JPEG": photograph(0, 1)})
            for number in range(1, 1000):
                os.link(source / f"train/c{label}/0.JPEG", source / f"train/c{label}/{number}.JPEG")
        assert len(open_source(source, tmp_path / "scratch").classes) == classes
        sources.append(source)
    peaks = subprocess.check_output([sys.executable, "-c", PEAK_BYTES_OF_EACH_PACKING, *sources])
    _, few, many = map(int, peaks.split())
    bytes_per_added_image = (many - few) / 6000
    assert bytes_per_added_image < 100, "128 MB for ImageNet"


def test_the_index_is_sorted_by_digest_and_label_as_the_format_says(tmp_path):
    """With the same image in several classes, and digests that hold zero bytes, which NumPy's strings treat apart."""
    images = np.random.default_rng(0).integers(0, 256, (4000, 2, 2, 3), dtype=np.uint8)
    digests = [hashlib.sha256(b"2,2," + image.tobytes()).digest()[:16] for image in images]
    chosen = [number for number, digest in enumerate(digests) if 0 in (digest[0], digest[1], digest[-1])]
    rows = [(number, label) for label in (2, 0, 1, 0) for number in chosen]
    chunk = chunk_of([], lambda: (Picture("", label, images[number]) for number, label in rows))
    manifest = write_packed(SPEC, Source(["c", "a", "b"], {"train": [chunk]}), None, tmp_path, 1, False)

    keys = sorted((digests[number], [2, 0, 1][label], row) for row, (number, label) in enumerate(rows))
    in_order, labels, places = zip(*keys, strict=True)
    assert pa.ipc.open_file(tmp_path / "train-index.arrow").read_all().select(["label", "row"]).to_pydict() == {
        "label": [*labels],
        "row": [*places],
    }
    of_split = hashlib.sha256(b"".join(in_order) + struct.pack(f"<{len(labels)}i", *labels))
    assert manifest.fingerprint == hashlib.sha256(of_split.digest()).hexdigest()
