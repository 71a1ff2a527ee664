"""A split as one tar for each class, in a folder or in ImageNet's training tar. Nothing is unpacked."""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from divnorm.data.pictures import Part, Picture, part_of
from divnorm.data.sources.archives import content_of
from divnorm.data.sources.flat import Stored, stored_in
from divnorm.data.sources.found import Count, Reader, is_quick
from divnorm.data.sources.listing import WORDNET_ID, is_image
from divnorm.errors import UserError


def holds_class_tars(path: Path) -> bool:
    """Knows ImageNet's training tar under any name, by its start."""
    with suppress(tarfile.TarError, OSError), tarfile.open(path, "r:") as tar:
        first = next((Path(member.name) for member in tar if member.isfile()), Path())
        return first.suffix == ".tar" and bool(WORDNET_ID.fullmatch(str(first.with_suffix(""))))
    return False


def classes_in(split: Path) -> dict[str, Stored]:
    tars = [each for each in stored_in(split) if each.name.lower().endswith(".tar")]
    return dict(sorted((Path(each.name).stem, each) for each in tars if not each.name.lower().startswith("ilsvrc")))


def reader(classes: dict[str, Stored]) -> Reader:
    tars = list(classes.values())
    return Reader(partial(_count, tars), lambda: [_part(tar, label) for label, tar in enumerate(tars)])


def _count(tars: list[Stored]) -> Count:
    return Count(sum(1 for tar in tars for _ in _pictures(tar, 0)) if is_quick({tar.path for tar in tars}) else None)


def _part(stored: Stored, label: int) -> Part:
    return part_of([stored.path], partial(_pictures, stored, label), share=stored.size, detail=[stored.name, label])


def _pictures(stored: Stored, label: int) -> Iterator[Picture]:
    try:
        with stored.path.open("rb") as file:
            file.seek(stored.offset)
            with tarfile.open(fileobj=file, mode="r|") as tar:
                for member in tar:
                    if is_image(member.name) and member.isfile():
                        yield Picture(f"{member.name} in {stored.origin}", label, content_of(tar, member))
                if stored.size < tar.offset + tarfile.BLOCKSIZE:
                    raise EOFError("it is cut short")
    except (tarfile.TarError, EOFError) as error:
        raise UserError(
            f"Cannot read {stored.origin} as a tar: {error}. If it is damaged, get a fresh copy."
        ) from error
