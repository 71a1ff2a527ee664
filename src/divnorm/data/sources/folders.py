"""Class folders: `train/<class>/*` and `val/<class>/*`."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from divnorm.data.pictures import Part, Picture, Source, part_of
from divnorm.errors import UserError

# In order of preference: where both exist, `test` is the one without labels.
VALIDATION_NAMES = ("val", "validation", "valid", "test")
EXTENSIONS = (".jpeg", ".jpg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".gif")


def is_hidden(name: str) -> bool:
    """What operating systems and notebooks leave behind."""
    return any(part.startswith((".", "__MACOSX")) and part != "." for part in name.split("/"))


def is_image(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) and not is_hidden(name)


def visible(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(path.name for path in folder.iterdir()) if not is_hidden(name)]


def named(folder: Path, *names: str) -> Path | None:
    """The first of these entries that the folder has, in any letter case."""
    entries = {path.name.lower(): path for path in visible(folder)}
    return next((entries[name.lower()] for name in names if name.lower() in entries), None)


def matches(folder: Path) -> bool:
    return (train := named(folder, "train")) is not None and train.is_dir()


def read(folder: Path) -> Source:
    train, validation = named(folder, "train"), named(folder, *VALIDATION_NAMES)
    if train is None or validation is None:
        raise UserError(f"{folder} has a train folder but none named {' or '.join(VALIDATION_NAMES)}.")
    classes = classes_in(train)
    return Source(classes, {"train": class_parts(train, classes), "validation": class_parts(validation, classes)})


def classes_in(split: Path) -> list[str]:
    entries = visible(split)
    classes = [path.name for path in entries if path.is_dir()]
    if len(classes) < 2:
        raise UserError(f"{split} needs one folder for each class; without them the labels cannot be known.")
    if loose := [path for path in entries if is_image(path.name)]:
        raise UserError(f"{split} has {len(loose)} images in no class folder, such as {loose[0].name}.")
    return classes


def class_parts(split: Path, classes: list[str]) -> list[Part]:
    if unmatched := sorted(set(classes) ^ set(classes_in(split))):
        raise UserError(
            f"{split} and the training images differ in {len(unmatched)} classes, such as {unmatched[0]!r}. "
            "Both need the same."
        )
    return [
        part_of(_image_files(split / name), partial(_pictures, split / name, label), detail=label)
        for label, name in enumerate(classes)
    ]


def _pictures(folder: Path, label: int) -> Iterator[Picture]:
    for entry in _image_files(folder):
        with open(entry, "rb") as file:  # noqa: PTH123
            yield Picture(entry.path, label, file.read())


def _image_files(folder: os.PathLike[str]) -> Iterator[os.DirEntry[str]]:
    """Not as Paths, which intern every name and so take memory for each image."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_image(entry.name):
            yield entry
        elif entry.is_dir() and not is_hidden(entry.name):
            yield from _image_files(entry)
