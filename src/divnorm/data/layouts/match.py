"""What a layout's reader hands over. Looking is quick, so that it can be done before any job starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from divnorm.data.pictures import Chunk, Picture, Source
from divnorm.errors import UserError
from divnorm.results.manifest import SPLITS

QUICK_BYTES = 250 * 10**6  # larger archives are not read just to look


class ImageCount(NamedTuple):
    images: int | None  # None if it would take reading the whole split
    lost: tuple[str, ...] = ()  # those among them that are links to nowhere


@dataclass(frozen=True)
class SplitReader:
    """Of one split."""

    count: Callable[[], ImageCount]
    chunks: Callable[[], list[Chunk]]


@dataclass(frozen=True)
class DataSetFiles:
    layout: str
    classes: Callable[[], list[str]]
    train: SplitReader
    validation: SplitReader
    paths: list[Path]  # the files and folders that its images and labels are read from
    classes_are_slow: bool = False

    def source(self) -> Source:
        return Source(self.classes(), dict(zip(SPLITS, (self.train.chunks(), self.validation.chunks()), strict=True)))


class LayoutMatch(NamedTuple):
    """Files whose names promise a data set. `open` raises a UserError if they do not keep the promise."""

    place: Path
    open: Callable[[], DataSetFiles]
    prefix: str = ""  # of the files, where a folder may hold several sets
    dataset: str = ""  # if only one comes in this layout


def is_quick(files: Iterable[Path]) -> bool:
    return sum(path.stat().st_size for path in files) <= QUICK_BYTES


def first_usable(attempts: Iterable[Callable[[], DataSetFiles]]) -> DataSetFiles:
    """Or the error of the first."""
    errors = []
    for attempt in attempts:
        try:
            return attempt()
        except UserError as error:
            errors.append(error)
    raise errors[0]


def from_file(path: str, label: int) -> Picture:
    """A file that is gone is an unreadable image like any other, which can be skipped."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return Picture(path, label, file.read())
    except OSError as error:
        if Path(path).exists():  # the file system's trouble may pass, and must not cost an image
            raise
        return Picture(f"{path}, which leads nowhere ({error.strerror}),", label, b"")
