"""The official `cifar-100-python` folder: three Python 2 pickles."""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from divnorm.data.pictures import Part, Picture, Source, part_of
from divnorm.errors import UserError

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


def matches(folder: Path) -> bool:
    return (folder / "train").is_file()


def read(folder: Path) -> Source:
    (classes,) = _fields(folder / "meta", "fine_label_names")
    return Source(list(classes), {"train": _parts(folder / "train"), "validation": _parts(folder / "test")})


def _parts(path: Path) -> list[Part]:
    return [part_of([path], partial(_pictures, path))]


def _fields(path: Path, *names: str) -> list[Any]:
    try:
        with path.open("rb") as stream:
            content = _ArraysOnly(stream, encoding="latin-1").load()
        return [content[name] for name in names]
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(f"Cannot read {path} as a CIFAR-100 file: {error}. Get a fresh copy.") from error


def _pictures(path: Path) -> Iterator[Picture]:
    rows, labels = _fields(path, "data", "fine_labels")
    if np.shape(rows) != (len(labels), 3 * 32 * 32) or np.asarray(rows).dtype != np.uint8:
        raise UserError(f"{path} should hold one row of 3,072 bytes for each label. Get a fresh copy.")
    images = np.reshape(rows, (-1, 3, 32, 32)).transpose(0, 2, 3, 1)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        yield Picture(f"{path}, row {row}", int(label), image)
