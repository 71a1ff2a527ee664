import io
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import CLASSES, as_archive, as_folders, as_parquet, as_pickles, pictures, png
from PIL import Image

from divnorm.data import shards
from divnorm.data.pack import pack
from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import decode
from divnorm.errors import UserError
from divnorm.results.manifest import read_manifest
from divnorm.spec.datasets import DataSpec

CIFAR = DataSpec(name="cifar100")
PHOTOS = DataSpec(name="imagenette", short_side=256, jpeg_quality=90)


def as_zip(splits, folder):
    return Path(shutil.make_archive(folder, "zip", as_folders(splits, folder / "wrapped").parent))


def as_zipped_archive(splits, folder):
    shutil.rmtree(as_archive(splits, folder).with_name("cifar-100-python"))
    return Path(shutil.make_archive(folder, "zip", folder))


def as_binary(splits, folder):
    folder.mkdir()
    (folder / "fine_label_names.txt").write_text("\n".join(CLASSES) + "\n\n")
    for split, (images, labels) in splits.items():
        records = np.column_stack([labels // 2, labels, images.transpose(0, 3, 1, 2).reshape(len(images), -1)])
        records.astype(np.uint8).tofile(folder / f"{split}.bin")
    return folder


def as_matlab(splits, folder):
    folder.mkdir()
    scipy.io.savemat(folder / "meta.mat", {"fine_label_names": np.array(CLASSES, object)[:, None]})
    for split, (images, labels) in splits.items():
        rows = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        scipy.io.savemat(folder / f"{split}.mat", {"data": rows, "fine_labels": labels.astype(np.uint8)[:, None]})
    return folder


def as_superclasses(splits, folder):
    for path in list(as_folders(splits, folder).glob("*/*")):
        shutil.move(path, path.parent / ("animals" if path.name in ("bear", "dolphin") else "things") / path.name)
    return folder


@pytest.mark.parametrize(
    "layout", [as_archive, as_pickles, as_parquet, as_zip, as_binary, as_matlab, as_superclasses, as_zipped_archive]
)
def test_every_layout_gives_the_same_packed_set(layout, tmp_path, monkeypatch):
    splits = pictures()
    expected = pack(CIFAR, as_folders(splits, tmp_path / "folders"), tmp_path / "expected")
    monkeypatch.setattr(shards, "IMAGES_PER_BATCH", 5)
    monkeypatch.setattr(shards, "SOURCE_BYTES_PER_SHARD", 1)
    manifest = pack(CIFAR, layout(splits, tmp_path / "source"), tmp_path / "packed", threads=2)

    assert (manifest.fingerprint, manifest.classes) == (expected.fingerprint, CLASSES)
    packed, (images, labels) = PackedSplit(tmp_path / "packed", "train"), splits["train"]
    np.testing.assert_array_equal(packed.all_pixels(), PackedSplit(tmp_path / "expected", "train").all_pixels())
    stored = sorted((packed.image(index).tobytes(), packed.labels[index]) for index in range(len(packed)))
    assert stored == sorted(zip(map(np.ndarray.tobytes, images), labels, strict=True))
    np.testing.assert_allclose(manifest.mean, images.mean(axis=(0, 1, 2)) / 255)
    np.testing.assert_allclose(manifest.std, images.std(axis=(0, 1, 2)) / 255)


@pytest.mark.parametrize("change", ["pixel", "label"])
def test_the_fingerprint_sees_the_smallest_change(change, tmp_path):
    splits = pictures()
    before = pack(CIFAR, as_pickles(splits, tmp_path / "a"), tmp_path / "packed-a")
    splits["test"][change == "label"].flat[0] ^= 1
    assert pack(CIFAR, as_pickles(splits, tmp_path / "b"), tmp_path / "packed-b").fingerprint != before.fingerprint


def test_python_2_pickles_are_read(tmp_path):
    """The official files hold their pixels as byte strings, which Python 3 cannot write."""
    splits = pictures()
    source = as_pickles(splits, tmp_path / "source")
    expected = pack(CIFAR, source, tmp_path / "expected")
    rows = splits["train"][0].transpose(0, 3, 1, 2).tobytes()
    size = len(rows).to_bytes(4, "little")
    content = (source / "train").read_bytes().replace(b"numpy._core", b"numpy.core")
    assert pickle.BINBYTES + size in content
    (source / "train").write_bytes(content.replace(pickle.BINBYTES + size, pickle.BINSTRING + size))
    assert pack(CIFAR, source, tmp_path / "packed").fingerprint == expected.fingerprint


def test_all_of_cifar100_has_the_published_sums(test_data, tmp_path):
    manifest = pack(CIFAR, test_data / "data/cifar100", tmp_path / "packed")
    for split, total, per_class in (("train", 18_729_378_732, 500), ("validation", 3_755_249_331, 100)):
        packed = PackedSplit(tmp_path / "packed", split)
        assert packed.all_pixels().sum(dtype=np.int64) == manifest.splits[split].pixel_sum == total
        assert np.bincount(packed.labels).tolist() == [per_class] * 100
    assert manifest.mean + manifest.std == pytest.approx([0.5071, 0.4865, 0.4409, 0.2673, 0.2564, 0.2762], abs=5e-5)


def test_real_photographs_are_packed(test_data, tmp_path):
    manifest = pack(PHOTOS, test_data / "data/imagenette", tmp_path / "packed")
    assert [split.images for split in manifest.splits.values()] == [1500, 400]
    assert manifest.classes == sorted(path.name for path in (test_data / "data/imagenette/val").iterdir())


@pytest.mark.parametrize(
    ("spec", "sizes"),
    [(PHOTOS, {(384, 256), (32, 32)}), (DataSpec(name="imagenette"), {(600, 400), (32, 32)})],
)
def test_photographs_are_shrunk_but_never_enlarged(spec, sizes, tmp_path):
    source = as_folders(pictures(), tmp_path / "source")
    Image.new("L", (600, 400), 90).save(source / "train/bear/large.JPEG")
    (source / "train/bear/._large.JPEG").write_text("left by macOS")
    (source / "train/.ipynb_checkpoints").mkdir()
    pack(spec, source, tmp_path / "packed")
    packed = PackedSplit(tmp_path / "packed", "train")
    assert {packed.image(index).size for index in range(len(packed))} == sizes


@pytest.mark.parametrize(
    ("mode", "colour", "kind"),
    [
        ("L", 100, "PNG"),
        ("I;16", 100 * 257, "PNG"),
        ("RGBA", (100, 100, 100, 9), "PNG"),
        ("CMYK", (155, 155, 155, 0), "JPEG"),
    ],
)
def test_any_colour_mode_becomes_rgb(mode, colour, kind):
    stream = io.BytesIO()
    Image.new(mode, (8, 8), colour).save(stream, kind)
    np.testing.assert_allclose(np.asarray(decode(stream.getvalue())), np.full((8, 8, 3), 100), atol=1)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_checksum(path):
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)


class RunsCode:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("layout", "damage", "message"),
    [
        (as_archive, cut, "Cannot unpack .*cifar.tar.gz"),
        (as_archive, flip_checksum, "Cannot unpack .*CRC"),
        (as_archive, lambda path: path.write_text("<html>"), "Cannot unpack"),
        (as_archive, lambda path: path.unlink(), "does not exist"),
        (as_pickles, lambda path: cut(path / "test"), "Cannot read .*test"),
        (as_pickles, lambda path: (path / "meta").write_bytes(pickle.dumps(RunsCode())), "not allowed"),
        (as_pickles, lambda path: (path / "train").unlink(), "no data set in a known layout"),
        (as_parquet, lambda path: cut(path / "test-00001-of-00002.parquet"), "test-00001.* as Parquet"),
        (as_parquet, lambda path: (path / "train-00001-of-00002.parquet").unlink(), "1 train files"),
        (as_folders, lambda path: cut(next(path.glob("test/bear/*"))), r"cannot be read: 1\..*\n.*bear.* is damaged"),
        (as_folders, lambda path: (path / "test/bear/x.jpg").write_text("x"), "x.jpg is not an image"),
        (
            as_folders,
            lambda path: (path / "test/bear/x.png").write_bytes(png(np.zeros((8, 9), np.uint8))),
            "9 x 8",
        ),
        (as_folders, lambda path: shutil.rmtree(path / "test/bear"), "'bear'"),
        (as_binary, lambda path: (path / "test.bin").write_bytes(bytes(5000)), "Cannot read .*test.bin"),
        (
            as_superclasses,
            lambda path: shutil.rmtree(path / "test/things/cloud"),
            "'cloud'.*Validation has apple, bear, dolphin",
        ),
        (as_superclasses, lambda path: (path / "test/things/x.png").touch(), "no class folder.*: apple, cloud"),
        (
            as_superclasses,
            lambda path: [shutil.move(each, each.parents[1]) for each in list(path.glob("*/things/apple"))],
            "apple should then lie in exactly one.*animals/bear",
        ),
        (
            as_folders,
            lambda path: [file.unlink() for file in path.glob("test/bear/*")],
            "test/bear holds no images.*: apple, bear, cloud, dolphin",
        ),
        (
            as_folders,
            lambda path: [shutil.rmtree(folder) for folder in path.glob("test/*")],
            "labels cannot be known",
        ),
    ],
)
def test_a_damaged_source_is_named_and_leaves_nothing(layout, damage, message, tmp_path):
    source = layout(pictures(), tmp_path / "source")
    damage(source)
    with pytest.raises(UserError, match=message):
        pack(CIFAR, source, tmp_path / "data/packed")
    assert not (tmp_path / "data/packed").exists() and not list(tmp_path.glob("data/**/*.tmp"))


def test_a_partly_purged_set_is_packed_again_and_a_whole_one_is_not(tmp_path):
    source, folder = as_pickles(pictures(), tmp_path / "source"), tmp_path / "packed"
    manifest = pack(CIFAR, source, folder)
    assert pack(CIFAR, tmp_path / "gone", folder) == manifest
    (folder / "train-00000.arrow").unlink()
    assert read_manifest(folder) is None
    assert pack(CIFAR, source, folder) == manifest == read_manifest(folder)


def test_a_later_format_is_refused_and_kept(tmp_path):
    source, path = as_pickles(pictures(), tmp_path / "source"), tmp_path / "packed/manifest.json"
    pack(CIFAR, source, path.parent)
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(UserError, match="Upgrade"):
        pack(CIFAR, source, path.parent)
    assert path.exists()
