"""CIFAR-10's official versions, and a user's images under their own name."""

import pickle

import numpy as np
import pytest
import scipy
from helpers import CLASSES, as_folders, as_pickles, pictures

from divnorm.data.pack import pack
from divnorm.data.packed import PackedSplit
from divnorm.errors import UserError
from divnorm.spec.datasets import DataSpec

SPLITS = pictures(per_class=5)


def as_cifar10(folder, version):
    folder.mkdir(parents=True)
    images, labels = SPLITS["train"]
    batches = {f"data_batch_{n + 1}": (images[n::5], labels[n::5]) for n in range(5)} | {"test_batch": SPLITS["test"]}
    files = {"batches.meta": {"label_names": CLASSES}}
    for name, (images, labels) in batches.items():
        files[name] = {"data": images.transpose(0, 3, 1, 2).reshape(len(images), -1), "labels": labels.tolist()}
    for name, fields in files.items():
        if version == "py":
            (folder / name).write_bytes(pickle.dumps(fields, 3))
        elif version == "mat":
            names = {"label_names": np.array(CLASSES, object)} if "label_names" in fields else {}
            scipy.io.savemat(folder / f"{name}.mat", fields | names)
        elif "data" in fields:
            np.column_stack([fields["labels"], fields["data"]]).astype(np.uint8).tofile(folder / f"{name}.bin")
        else:
            (folder / f"{name}.txt").write_text("\n".join(CLASSES) + "\n\n")
    return folder


@pytest.mark.parametrize("version", ["py", "bin", "mat"])
def test_cifar10_is_found_beside_cifar100_and_has_the_same_images_in_any_version(version, tmp_path):
    as_cifar10(tmp_path / f"all/cifar-10-batches-{version}", version)
    as_pickles(pictures(seed=1), tmp_path / "all/cifar-100-python")
    found = pack(DataSpec(name="cifar10"), tmp_path / "all", tmp_path / "packed")
    expected = pack(DataSpec(name="cifar10"), as_folders(SPLITS, tmp_path / "folders"), tmp_path / "plain")
    assert (found.fingerprint, found.classes) == (expected.fingerprint, CLASSES)


def test_one_cifar_is_not_taken_for_the_other(tmp_path):
    sources = {"cifar100": as_cifar10(tmp_path / "ten", "py"), "cifar10": as_pickles(SPLITS, tmp_path / "hundred")}
    for name, source in sources.items():
        with pytest.raises(UserError, match="other data sets"):
            pack(DataSpec(name=name), source, tmp_path / name)


def test_own_images_of_any_size_are_cut_to_32_pixels(tmp_path):
    wide = np.zeros((4, 64, 192, 3), np.uint8)
    wide[:, :, 56:136] = np.array([[50], [100], [150], [200]])[:, None, None]  # a little more than the central square
    source = as_folders({split: (wide, np.arange(4)) for split in SPLITS}, tmp_path / "source")
    pack(DataSpec(name="birds", side=32), source, tmp_path / "packed")
    packed = PackedSplit(tmp_path / "packed", "train")
    assert (packed.all_pixels() == 50 * (packed.labels + 1)[:, None, None, None]).all()
