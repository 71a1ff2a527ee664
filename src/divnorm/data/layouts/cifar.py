"""The three official versions of CIFAR-100 and of CIFAR-10: Python 2 pickles, binary records and MATLAB files."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from divnorm.data.layouts.listing import present
from divnorm.data.layouts.match import DataSetFiles, ImageCount, LayoutMatch, SplitReader
from divnorm.data.pictures import Picture, chunk_of
from divnorm.errors import UserError
from divnorm.spec.datasets import DATASETS

PIXEL_BYTES = 3 * 32 * 32
Fields = dict[str, Any]  # under the pickles' names
_ARRAY_PARTS = {
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy._core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
}


class _ArraysOnly(pickle.Unpickler):
    """A pickle can run any code. This one may build NumPy arrays and plain containers, and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not allowed")
        return _ARRAY_PARTS[module, name]


def _pickled(path: Path) -> Fields:
    with path.open("rb") as stream:
        return dict(_ArraysOnly(stream, encoding="latin-1").load())


def _binary(path: Path) -> Fields:
    if path.suffix == ".txt":
        return dict.fromkeys(("fine_label_names", "label_names"), path.read_text(encoding="utf-8-sig").split())
    labels = 1 if "batch" in path.name else 2  # CIFAR-100 has the superclass first
    records = np.fromfile(path, np.uint8).reshape(-1, labels + PIXEL_BYTES)
    return {**dict.fromkeys(("fine_labels", "labels"), records[:, labels - 1]), "data": records[:, labels:]}


def _matlab(path: Path) -> Fields:
    return dict(scipy.io.loadmat(path, simplify_cells=True))


class CifarVersion(NamedTuple):
    dataset: str
    title: str
    load: Callable[[Path], Fields]
    train: str  # CIFAR-10 has five, and a number in place of the braces
    validation: str
    names: str

    def field(self, name: str) -> str:
        return f"fine_{name}" if self.dataset == "cifar100" else name

    def training_files(self) -> list[str]:
        return list(dict.fromkeys(self.train.format(number) for number in range(1, 6)))


VERSIONS = (
    CifarVersion("cifar100", "Python", _pickled, "train", "test", "meta"),
    CifarVersion("cifar100", "binary", _binary, "train.bin", "test.bin", "fine_label_names.txt"),
    CifarVersion("cifar100", "MATLAB", _matlab, "train.mat", "test.mat", "meta.mat"),
    CifarVersion("cifar10", "Python", _pickled, "data_batch_{}", "test_batch", "batches.meta"),
    CifarVersion("cifar10", "binary", _binary, "data_batch_{}.bin", "test_batch.bin", "batches.meta.txt"),
    CifarVersion("cifar10", "MATLAB", _matlab, "data_batch_{}.mat", "test_batch.mat", "batches.meta.mat"),
)


def matches(folder: Path) -> Iterator[LayoutMatch]:
    for version in VERSIONS:
        # Other data sets have a `train.bin` too.
        if (folder / version.train.format(1)).is_file() and (
            (folder / version.names).exists() or "cifar" in folder.name
        ):
            yield LayoutMatch(folder, partial(_open, folder, version), dataset=version.dataset)


def _open(folder: Path, version: CifarVersion) -> DataSetFiles:
    (names,) = _fields(version, folder / version.names, version.field("label_names"))
    train, validation = (
        _reader(version, [present(folder / name) for name in files])
        for files in (version.training_files(), [version.validation])
    )
    paths = [folder / name for name in (*version.training_files(), version.validation, version.names)]
    layout = f"{DATASETS[version.dataset].title}'s {version.title} version"
    return DataSetFiles(layout, lambda: [str(name) for name in names], train, validation, paths)


def _reader(version: CifarVersion, paths: list[Path]) -> SplitReader:
    count = ImageCount(sum(len(_records(version, path)[1]) for path in paths))
    return SplitReader(lambda: count, lambda: [chunk_of([path], partial(_pictures, version, path)) for path in paths])


def _fields(version: CifarVersion, path: Path, *names: str) -> list[Any]:
    present(path)
    try:
        content = version.load(path)
        return [content[name] for name in names]
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"Cannot read {path} as a {DATASETS[version.dataset].title} file: {error}. Get a fresh copy."
        ) from error


def _records(version: CifarVersion, path: Path) -> list[Any]:
    rows, labels = _fields(version, path, "data", version.field("labels"))
    if np.shape(rows) != (np.size(labels), PIXEL_BYTES) or np.asarray(rows).dtype != np.uint8:
        raise UserError(f"{path} should hold one row of 3,072 bytes for each label. Get a fresh copy.")
    return [rows, labels]


def _pictures(version: CifarVersion, path: Path) -> Iterator[Picture]:
    rows, labels = _records(version, path)
    images = np.reshape(rows, (-1, 3, 32, 32)).transpose(0, 2, 3, 1)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        yield Picture(f"{path}, row {row}", int(label), image)
