"""Every image arrives as it looks, or is named."""

import io
import struct
import zlib

import numpy as np
import pytest
import torch
from helpers import CLASSES, as_folders, pictures, png
from layouts import IDS, LAYOUTS, SPEC, TRAIN, TRAINING, VALIDATING, labelled_by_name, laid_out, tar, under
from PIL import Image

from divnorm.data import pictures as decoding
from divnorm.data.layouts.find import survey
from divnorm.data.loader import Batches
from divnorm.data.loose import packed_split
from divnorm.data.pack import pack
from divnorm.data.pictures import Picture, UnreadableImage
from divnorm.errors import UserError
from divnorm.results.manifest import read_manifest
from divnorm.spec.datasets import DataSpec

CIFAR = DataSpec(name="cifar100")
GREY = np.random.default_rng(0).integers(0, 256, (32, 32), dtype=np.uint8)


def saved(values, kind, **options):
    stream = io.BytesIO()
    Image.fromarray(values).save(stream, kind, **options)
    return stream.getvalue()


def deep_colour_png(grey):
    """Pillow cannot write 16 bits a colour."""
    rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in grey)
    chunks = b"IHDR" + struct.pack(">2I5B", 32, 32, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def test_an_image_is_packed_under_any_name_and_other_files_are_passed_over(tmp_path):
    source = as_folders(pictures(2), tmp_path / "source")
    expected = pack(CIFAR, source, tmp_path / "expected")
    names = [
        ("a.pcx", "PCX"),
        ("b.TGA", "TGA"),
        ("c.jp2", "JPEG2000"),
        ("d", "PNG"),
        ("e.png?w=1", "PNG"),
        ("f.txt", "BMP"),
    ]
    for path, (name, kind) in zip(sorted(source.glob("train/*/*")), names, strict=False):
        path.with_name(name).write_bytes(saved(np.asarray(Image.open(path)), kind))
        path.unlink()
    others = {
        "notes.txt": b"BM and P1 are models",
        "P1": b"P1 is",
        "x.h5": b"\x89HDF\r\n\x1a\n" + bytes(99),
        "empty": b"",
    }
    others |= {"plot.eps": saved(GREY, "EPS"), "plot.pdf": saved(GREY, "PDF"), "film.mpg": b"\0\0\1\xb3" + b"x" * 99}
    for folder in ("train", "train/bear"):
        laid_out(source / folder, others)
    assert pack(CIFAR, source, tmp_path / "packed").fingerprint == expected.fingerprint


def bare(files):
    return {name.removesuffix(".JPEG"): content for name, content in files.items()}


@pytest.mark.parametrize(
    "training",
    [
        {f"train/{name}.tar": tar(bare(files)) for name, files in TRAIN.items()},
        under("train", bare(labelled_by_name(TRAINING))),
        {"train_images_0.tar.gz": tar(bare(labelled_by_name(TRAINING)), "w:gz")},
    ],
    ids=["class tars", "flat", "tar shards"],
)
def test_no_layout_needs_a_suffix(training, tmp_path):
    validation = bare(labelled_by_name(VALIDATING))
    in_folder = next(iter(training)).startswith("train/")
    files = training | {"ILSVRC2012_img_val.tar" if in_folder else "val_images.tar": tar(validation)}
    expected = pack(SPEC, laid_out(tmp_path / "plain", LAYOUTS["class folders"]), tmp_path / "expected")
    assert pack(SPEC, laid_out(tmp_path / "source", files), tmp_path / "packed").fingerprint == expected.fingerprint


@pytest.mark.parametrize("name", ["phone.HEIC", "cut.jfif"])
def test_an_image_that_pillow_cannot_read_is_named(name, tmp_path):
    source = laid_out(as_folders(pictures(2), tmp_path / "source"), {f"train/bear/{name}": b"unknown"})
    with pytest.raises(UserError, match=f"{name} is not an image that Pillow can read"):
        pack(CIFAR, source, tmp_path / "packed")


DEEP = GREY.astype(np.uint16)


@pytest.mark.parametrize(
    "content",
    [
        *(saved(DEEP * 257, kind) for kind in ("PNG", "TIFF", "PPM")),
        b"P5 32 32 1020\n" + (DEEP * 4).astype(">u2").tobytes(),
        deep_colour_png(DEEP * 257),
    ],
    ids=["png", "tiff", "pgm", "pgm of 10 bits", "colour png"],
)
def test_a_deep_image_keeps_its_brightness(content):
    np.testing.assert_array_equal(Picture("x", 0, content).decode(), np.dstack([GREY] * 3))


SPOILED = {
    "floats to 1": (saved(GREY.astype(np.float32) / 255, "TIFF"), "which is white"),
    "32 bits": (saved(GREY.astype(np.int32) << 16, "TIFF"), "which is white"),
    "12 bits of grey": (saved(DEEP * 16, "PNG"), "would turn black"),
    "12 bits of colour": (deep_colour_png(DEEP * 16), "would turn black"),
    "ink on nothing": (png(np.dstack([0 * GREY] * 3 + [GREY])), "transparency"),
    "raw file": (saved(GREY, "TIFF", tiffinfo={254: 1}), "only a preview"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_an_image_that_would_be_spoiled_is_refused(name):
    content, cause = SPOILED[name]
    with pytest.raises(UnreadableImage, match=f"^scene .*{cause}"):
        Picture("scene", 0, content).decode()


@pytest.mark.parametrize("values", [0 * DEEP, GREY // 32, np.dstack([0 * GREY] * 4)])
def test_an_image_that_is_dark_itself_is_kept(values):
    assert np.max(Picture("x", 0, png(values)).decode()) == values.max()


@pytest.mark.parametrize("size", [(100_000, 2), (40_000, 1), (1, 201), (66_000, 400)])
def test_a_strip_is_named_or_skipped(size, tmp_path):
    source = laid_out(tmp_path / "source", LAYOUTS["class folders"])
    Image.new("1", size).save(source / "train" / IDS[0] / "strip.png")
    Image.new("1", (200, 1)).save(source / "train" / IDS[0] / "allowed.png")
    with pytest.raises(UserError, match=rf"read: 1\..*\n.*strip.png is {size[0]:,} x {size[1]:,} pixels"):
        pack(SPEC, source, tmp_path / "packed")
    train = pack(SPEC, source, tmp_path / "packed", skip_unreadable=True).splits["train"]
    assert (train.images, len(train.skipped)) == (10, 1)


@pytest.mark.parametrize("turned", [False, True])
def test_a_strip_that_is_packed_already_gives_its_middle_in_little_memory(turned, tmp_path, monkeypatch):
    strip = np.zeros((1, 40_000), np.uint8)
    strip[:, 19_997:20_003] = 255
    files = LAYOUTS["class folders"] | {f"val/{IDS[0]}/strip.png": png(strip.T if turned else strip)}
    with monkeypatch.context() as without_limit:
        without_limit.setattr(decoding, "LONGEST_RATIO", 10**6)
        pack(DataSpec(name="imagenet"), laid_out(tmp_path / "source", files), tmp_path / "packed")
    resize = Image.Image.resize

    def bounded(image, size, *arguments):
        assert size[0] * size[1] < 20 * 10**6
        return resize(image, size, *arguments)

    monkeypatch.setattr(Image.Image, "resize", bounded)
    data, indices = Batches(tmp_path / "packed", "validation", torch.device("cpu")), np.arange(7)
    for images in (data.plain(indices), *data.augmented_stream([(indices, np.random.default_rng(0))], "resized-crop")):
        assert (images.flatten(1).amin(1) > 0.99).sum() == 1


def of_sizes(folder, sides):
    return laid_out(folder, {f"{number}.png": png(np.resize(GREY, (side, side))) for number, side in enumerate(sides)})


@pytest.mark.parametrize(("sides", "encoding"), [([32, 40, 40], "file"), ([40, 40, 32], "file"), ([32, 32], "raw")])
def test_one_icon_does_not_decide_the_size(sides, encoding, tmp_path):
    packed = packed_split(of_sizes(tmp_path / "images", sides), "validation", None, tmp_path)
    assert read_manifest(packed).encoding == encoding


def test_nor_does_one_photograph(tmp_path):
    with pytest.raises(UserError, match="Give size=32 or size=224"):
        packed_split(of_sizes(tmp_path / "images", [32, 32, 40]), "validation", None, tmp_path)


@pytest.mark.parametrize("inner", ["", "images"])
def test_a_class_may_be_named_train(inner, tmp_path):
    source, classes = as_folders(pictures(2), tmp_path / "source"), [*CLASSES[1:], "train"]
    for folder in list(source.glob("*/apple")):
        folder.with_name("train").mkdir()
        folder.rename(folder.with_name("train") / inner)
    for path in (source, source / "train"):
        assert survey(path, CIFAR).classes == classes
    for number, path in enumerate((source, source / "train", source / "test")):
        manifest = read_manifest(packed_split(path, "train", None, tmp_path / str(number)))
        assert (manifest.classes, manifest.splits["train"].images) == (classes, 8)


def test_splits_without_labels_are_not_taken_for_classes(tmp_path):
    for split in ("train", "test"):
        of_sizes(tmp_path / "source" / split, [32, 32])
    with pytest.raises(UserError, match="labels cannot be known"):
        packed_split(tmp_path / "source", "validation", None, tmp_path)
