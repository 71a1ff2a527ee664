"""Class folders: `train/<class>/*` and `val/<class>/*`."""

from collections.abc import Iterator
from pathlib import Path

from divnorm.data.pictures import Picture, Source
from divnorm.errors import UserError

# In order of preference: where both exist, `test` is the one without labels.
VALIDATION_NAMES = ("val", "validation", "valid", "test")
EXTENSIONS = {".jpeg", ".jpg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".gif"}


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without what operating systems and notebooks leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def matches(folder: Path) -> bool:
    return "train" in _subfolders(folder)


def read(folder: Path) -> Source:
    subfolders = _subfolders(folder)
    validation = next((subfolders[name] for name in VALIDATION_NAMES if name in subfolders), None)
    if validation is None:
        raise UserError(f"{folder} has a train folder but none named {' or '.join(VALIDATION_NAMES)}.")
    classes = _classes(subfolders["train"])
    if unmatched := sorted(set(classes) ^ set(_classes(validation))):
        raise UserError(
            f"{subfolders['train']} and {validation} differ in {len(unmatched)} class folders, "
            f"such as {unmatched[0]!r}. Both need one folder for each class."
        )
    return Source(
        classes,
        {"train": _pictures(subfolders["train"], classes), "validation": _pictures(validation, classes)},
    )


def _subfolders(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in visible(folder) if path.is_dir()}


def _classes(split: Path) -> list[str]:
    classes = sorted(path.name for path in visible(split) if path.is_dir())
    if len(classes) < 2:
        raise UserError(f"{split} needs one folder for each class; without them the labels cannot be known.")
    return classes


def _pictures(split: Path, classes: list[str]) -> Iterator[Picture]:
    for label, name in enumerate(classes):
        for path in _image_files(split / name):
            yield Picture(str(path), label, path.read_bytes())


def _image_files(folder: Path) -> Iterator[Path]:
    for path in visible(folder):
        if path.is_dir():
            yield from _image_files(path)
        elif path.suffix.lower() in EXTENSIONS:
            yield path
