"""ImageNet as it is handed out: the official tars, whole or partly unpacked, and Kaggle's layout."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from divnorm.data.pictures import Part, Picture, Source, part_of
from divnorm.data.sources.folders import VALIDATION_NAMES, class_parts, classes_in, is_hidden, is_image, named, visible
from divnorm.data.sources.ilsvrc_labels import validation_labels
from divnorm.errors import UserError

# The tar comes first: a folder beside it may be half unpacked.
TRAIN = ("ILSVRC2012_img_train.tar", "ILSVRC2012_img_train", "train")
VALIDATION = ("ILSVRC2012_img_val.tar", "ILSVRC2012_img_val", *VALIDATION_NAMES)
KAGGLE = ("ILSVRC/Data/CLS-LOC", "Data/CLS-LOC")
IMAGES_PER_PART = 1000


class Stored(NamedTuple):
    """A file, or a stretch of a tar."""

    name: str
    path: Path
    offset: int
    size: int

    @property
    def origin(self) -> str:
        return f"{self.name} in {self.path}" if self.offset else str(self.path)


def matches(folder: Path) -> bool:
    if _kaggle(folder) or named(folder, *TRAIN[:2], *VALIDATION[:2]):
        return True
    train, validation = named(folder, "train"), named(folder, *VALIDATION_NAMES)
    return bool(train and validation and not (_has_class_folders(train) and _has_class_folders(validation)))


def read(folder: Path) -> Source:
    folder = _kaggle(folder) or folder
    train, validation = named(folder, *TRAIN), named(folder, *VALIDATION)
    if train is None or validation is None:
        raise UserError(f"{folder} lacks {(VALIDATION if train else TRAIN)[0]}, or a folder with its images.")
    classes, training = _training_parts(train)
    if _has_class_folders(validation):
        return Source(classes, {"train": training, "validation": class_parts(validation, classes)})
    return Source(classes, {"train": training, "validation": _flat_parts(validation, classes)})


def _training_parts(train: Path) -> tuple[list[str], list[Part]]:
    tars = {Path(each.name).stem: each for each in _stored(train) if each.name.lower().endswith(".tar")}
    if _has_class_folders(train):
        classes = classes_in(train)
        if waiting := sorted(set(tars) - set(classes)):
            raise UserError(f"{train} is half unpacked: {waiting[0]}.tar has no folder, though other classes do.")
        return classes, class_parts(train, classes)
    if not tars:
        raise UserError(f"{train} should hold one folder or one tar for each class.")
    return sorted(tars), [_class_tar(tars[name], label) for label, name in enumerate(sorted(tars))]


def _kaggle(folder: Path) -> Path | None:
    return next((folder / inner for inner in KAGGLE if (folder / inner).is_dir()), None)


def _has_class_folders(path: Path) -> bool:
    return path.is_dir() and any(entry.is_dir() for entry in visible(path))


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError) as error:
        raise UserError(f"Cannot read {what} as a tar: {error}. If it is damaged, get a fresh copy.") from error


def _stored(path: Path) -> list[Stored]:
    if path.is_dir():
        return [Stored(file.name, file, 0, file.stat().st_size) for file in visible(path) if file.is_file()]
    with _reading(path), tarfile.open(path, "r:") as tar:
        members = [member for member in tar if member.isfile() and not is_hidden(member.name)]
        # A tar ends in blocks of zeros. Without them tarfile takes a cut between two members for the end.
        if path.stat().st_size < tar.offset + tarfile.BLOCKSIZE:
            raise EOFError("it is cut short")
    return [Stored(PurePosixPath(member.name).name, path, member.offset_data, member.size) for member in members]


def _class_tar(stored: Stored, label: int) -> Part:
    return part_of([stored.path], partial(_in_class_tar, stored, label), share=stored.size, detail=[stored.name, label])


def _in_class_tar(stored: Stored, label: int) -> Iterator[Picture]:
    with _reading(stored.origin), stored.path.open("rb") as file:
        file.seek(stored.offset)
        with tarfile.open(fileobj=file, mode="r|") as tar:
            for member in tar:
                if is_image(member.name) and (content := tar.extractfile(member)):
                    yield Picture(f"{member.name} in {stored.origin}", label, content.read())
            if stored.size < tar.offset + tarfile.BLOCKSIZE:
                raise EOFError("it is cut short")


def _flat_parts(validation: Path, classes: list[str]) -> list[Part]:
    class_of, label_of = validation_labels(validation), {name: label for label, name in enumerate(classes)}
    labelled = []
    for image in (each for each in _stored(validation) if is_image(each.name)):
        name = class_of.get(Path(image.name).stem.lower())
        if name not in label_of:
            raise UserError(f"{image.origin} has {f'the class {name}, which training lacks' if name else 'no label'}.")
        labelled.append((image, label_of[name]))
    chunks = [labelled[start : start + IMAGES_PER_PART] for start in range(0, len(labelled), IMAGES_PER_PART)]
    return [
        part_of(
            dict.fromkeys(image.path for image, _ in chunk),
            partial(_flat_pictures, chunk),
            share=sum(image.size for image, _ in chunk),
            detail=[(image.name, label) for image, label in chunk],
        )
        for chunk in chunks
    ]


def _flat_pictures(labelled: list[tuple[Stored, int]]) -> Iterator[Picture]:
    for image, label in labelled:
        with image.path.open("rb") as file:
            file.seek(image.offset)
            yield Picture(image.origin, label, file.read(image.size))
