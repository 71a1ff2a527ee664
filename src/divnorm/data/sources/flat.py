"""A split without class folders, in a folder or a plain tar. Its labels are in a list, or in the files' names."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from divnorm.data.pictures import Part, Picture, part_of
from divnorm.data.sources.archives import files_in, opened
from divnorm.data.sources.found import Count, Reader, from_file
from divnorm.data.sources.listing import WORDNET_ID, entries, is_folder, is_image, leads_nowhere, some
from divnorm.errors import UserError

IMAGES_PER_PART = 1000


class Stored(NamedTuple):
    """A file in a folder, or a stretch of a tar."""

    name: str
    holder: Path
    offset: int = 0
    length: int = 0  # in a tar

    @property
    def path(self) -> Path:
        return self.holder if self.offset else self.holder / self.name

    @property
    def size(self) -> int:
        return self.length if self.offset else self.path.stat().st_size

    @property
    def origin(self) -> str:
        return f"{self.name} in {self.holder}" if self.offset else str(self.path)


def stored_in(path: Path) -> list[Stored]:
    if path.is_dir():
        return [Stored(entry.name, path) for entry in entries(path) if not is_folder(entry)]
    with opened(path, plain=True) as tar:
        return [Stored(PurePosixPath(each.name).name, path, each.offset_data, each.size) for each in files_in(tar)]


def class_in_name(name: str) -> str | None:
    """As in Hugging Face's `ILSVRC2012_val_00000293_n01440764.JPEG`."""
    return next(reversed(WORDNET_ID.findall(name)), None)


def images_in(path: Path) -> list[Stored]:
    return [each for each in stored_in(path) if is_image(each.name)]


def reader(images: list[Stored], names: list[str | None], classes: list[str]) -> Reader:
    """`names` has each image's class."""
    label_of = {name: label for label, name in enumerate(classes)}
    labels = []
    for image, name in zip(images, names, strict=True):
        if name is None:
            raise UserError(f"{image.origin} has no label.")
        if name not in label_of:
            raise UserError(f"{image.origin} has the class {name}, which training lacks. It has {some(classes)}.")
        labels.append(label_of[name])
    return Reader(partial(_count, images), partial(_parts, images, labels))


def _count(images: list[Stored]) -> Count:
    files = entries(images[0].holder) if not images[0].offset else []
    return Count(len(images), tuple(entry.path for entry in files if is_image(entry.name) and leads_nowhere(entry)))


def _parts(images: list[Stored], labels: list[int]) -> list[Part]:
    lost, parts = set(_count(images).lost), []
    for start in range(0, len(images), IMAGES_PER_PART):
        chunk = list(zip(images[start : start + IMAGES_PER_PART], labels[start : start + IMAGES_PER_PART], strict=True))
        there = [image for image, _ in chunk if image.origin not in lost]
        parts.append(
            part_of(
                dict.fromkeys(image.path for image in there),
                partial(_pictures, chunk),
                share=sum(image.size for image in there) if images[0].offset else None,
                detail=[(image.name, label) for image, label in chunk],
            )
        )
    return parts


def _pictures(labelled: list[tuple[Stored, int]]) -> Iterator[Picture]:
    for image, label in labelled:
        if image.offset:
            with image.path.open("rb") as file:
                file.seek(image.offset)
                yield Picture(image.origin, label, file.read(image.size))
        else:
            yield from_file(image.origin, label)
