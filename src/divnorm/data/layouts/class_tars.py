"""A split as one tar for each class, in a folder or in ImageNet's training tar. Nothing is unpacked."""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from divnorm.data.layouts.archives import content_of
from divnorm.data.layouts.flat import StoredFile, stored_in
from divnorm.data.layouts.listing import WORDNET_ID, is_hidden, is_image
from divnorm.data.layouts.match import ImageCount, SplitReader, is_quick
from divnorm.data.pictures import Chunk, Picture, chunk_of
from divnorm.errors import UserError


def holds_class_tars(path: Path) -> bool:
    """Knows ImageNet's training tar under any name, by its start."""
    with suppress(tarfile.TarError, OSError), tarfile.open(path, "r:") as tar:
        first = next((Path(member.name) for member in tar if member.isfile()), Path())
        return first.suffix == ".tar" and bool(WORDNET_ID.fullmatch(str(first.with_suffix(""))))
    return False


def classes_in(split: Path) -> dict[str, StoredFile]:
    tars = [each for each in stored_in(split) if each.name.lower().endswith(".tar")]
    return dict(sorted((Path(each.name).stem, each) for each in tars if not each.name.lower().startswith("ilsvrc")))


def reader(classes: dict[str, StoredFile]) -> SplitReader:
    tars = list(classes.values())
    return SplitReader(partial(_count, tars), lambda: [_chunk(tar, label) for label, tar in enumerate(tars)])


def _count(tars: list[StoredFile]) -> ImageCount:
    return ImageCount(
        sum(1 for tar in tars for _ in _pictures(tar, 0)) if is_quick({tar.path for tar in tars}) else None
    )


def _chunk(stored: StoredFile, label: int) -> Chunk:
    return chunk_of([stored.path], partial(_pictures, stored, label), share=stored.size, detail=[stored.name, label])


def _pictures(stored: StoredFile, label: int) -> Iterator[Picture]:
    try:
        with stored.path.open("rb") as file:
            file.seek(stored.offset)
            with tarfile.open(fileobj=file, mode="r|") as tar:
                for member in tar:
                    read = cache(partial(content_of, tar, member))
                    if member.isfile() and not is_hidden(member.name) and is_image(member.name, read):
                        yield Picture(f"{member.name} in {stored.origin}", label, read())
                if stored.size < tar.offset + tarfile.BLOCKSIZE:
                    raise EOFError("it is cut short")
    except (tarfile.TarError, EOFError) as error:
        raise UserError(
            f"Cannot read {stored.origin} as a tar: {error}. If it is damaged, get a fresh copy."
        ) from error
