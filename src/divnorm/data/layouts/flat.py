"""A split without class folders, in a folder or a plain tar. Its labels are in a list, or in the files' names."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from divnorm.data.layouts.archives import files_in, opened
from divnorm.data.layouts.listing import WORDNET_ID, entries, is_folder, is_image, is_image_file, leads_nowhere, some
from divnorm.data.layouts.match import ImageCount, SplitReader, from_file
from divnorm.data.pictures import Chunk, Picture, chunk_of
from divnorm.errors import UserError

IMAGES_PER_CHUNK = 1000


class StoredFile(NamedTuple):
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

    def read_from_tar(self) -> bytes:
        with self.holder.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


def stored_in(path: Path) -> list[StoredFile]:
    if path.is_dir():
        return [StoredFile(entry.name, path) for entry in entries(path) if not is_folder(entry)]
    with opened(path, plain=True) as tar:
        return [StoredFile(PurePosixPath(each.name).name, path, each.offset_data, each.size) for each in files_in(tar)]


def class_in_name(name: str) -> str | None:
    """As in Hugging Face's `ILSVRC2012_val_00000293_n01440764.JPEG`."""
    return next(reversed(WORDNET_ID.findall(name)), None)


def images_in(path: Path) -> list[StoredFile]:
    if path.is_dir():
        return [
            StoredFile(entry.name, path) for entry in entries(path) if not is_folder(entry) and is_image_file(entry)
        ]
    return [each for each in stored_in(path) if is_image(each.name, each.read_from_tar)]


def reader(images: list[StoredFile], names: list[str | None], classes: list[str]) -> SplitReader:
    """`names` has each image's class."""
    label_of = {name: label for label, name in enumerate(classes)}
    labels = []
    for image, name in zip(images, names, strict=True):
        if name is None:
            raise UserError(f"{image.origin} has no label.")
        if name not in label_of:
            raise UserError(
                f"{image.origin} has the class {name}, which training lacks. The training classes are {some(classes)}."
            )
        labels.append(label_of[name])
    return SplitReader(partial(_count, images), partial(_chunks, images, labels))


def _count(images: list[StoredFile]) -> ImageCount:
    files = entries(images[0].holder) if not images[0].offset else []
    return ImageCount(
        len(images), tuple(entry.path for entry in files if leads_nowhere(entry) and is_image_file(entry))
    )


def _chunks(images: list[StoredFile], labels: list[int]) -> list[Chunk]:
    lost, chunks = set(_count(images).lost), []
    for start in range(0, len(images), IMAGES_PER_CHUNK):
        labelled = list(
            zip(images[start : start + IMAGES_PER_CHUNK], labels[start : start + IMAGES_PER_CHUNK], strict=True)
        )
        there = [image for image, _ in labelled if image.origin not in lost]
        chunks.append(
            chunk_of(
                dict.fromkeys(image.path for image in there),
                partial(_pictures, labelled),
                share=sum(image.size for image in there) if images[0].offset else None,
                detail=[(image.name, label) for image, label in labelled],
            )
        )
    return chunks


def _pictures(labelled: list[tuple[StoredFile, int]]) -> Iterator[Picture]:
    for image, label in labelled:
        yield Picture(image.origin, label, image.read_from_tar()) if image.offset else from_file(image.origin, label)
