"""Numbered tars, read in place: WebDataset's `KEY.jpg` with `KEY.cls`, and Hugging Face's, labelled by name."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from divnorm.data.categories import wordnet_ids
from divnorm.data.layouts import numbered_files
from divnorm.data.layouts.archives import TARS, check_end, content_of, files_in, opened
from divnorm.data.layouts.flat import class_in_name
from divnorm.data.layouts.listing import is_image, some
from divnorm.data.layouts.match import DataSetFiles, ImageCount, LayoutMatch, SplitReader, is_quick
from divnorm.data.pictures import Chunk, Picture, chunk_of
from divnorm.errors import UserError

CLASS_NAMES = "classnames.txt"
Key = int | str  # of a class: WebDataset's number, or else the WordNet id


class Sample(NamedTuple):
    origin: str
    key: Key
    wordnet_id: str | None
    content: bytes


def matches(folder: Path) -> Iterator[LayoutMatch]:
    return numbered_files.matches(folder, TARS, partial(_open, folder))


def _open(folder: Path, train: list[Path], validation: list[Path]) -> DataSetFiles:
    first = next(_samples(train[0]), None)
    if first is None:
        raise UserError(f"{train[0]} holds no images.")
    names = cache(partial(_class_names, folder, train, validation))
    layout = "WebDataset shards" if isinstance(first.key, int) else "tars of images labelled by their names"
    return DataSetFiles(
        layout,
        lambda: list(names().values()),
        _reader(folder, train, names),
        _reader(folder, validation, names),
        [*train, *validation, folder / CLASS_NAMES],
        classes_are_slow=not is_quick(train + validation),
    )


def _samples(path: Path, *, pixels: bool = False) -> Iterator[Sample]:
    """The files of one sample follow each other, and differ only after the first dot of their names."""
    with opened(path) as tar:
        for _, members in groupby(files_in(tar), lambda member: _stem(member.name)):
            images, number = [], None
            for member in members:
                read = cache(partial(content_of, tar, member))
                if member.name.endswith(".cls"):
                    number = _number(read(), f"{member.name} in {path}")
                elif is_image(member.name, read):
                    images.append((member.name, read() if pixels else b""))
            if number is not None and len(images) != 1:
                raise UserError(
                    f"{member.name} in {path} should be the label of one image of the same name, but there are "
                    f"{len(images)}."
                )
            for name, content in images:
                wordnet_id = class_in_name(name)
                if (key := wordnet_id if number is None else number) is None:
                    raise UserError(
                        f"{name} in {path} has no label: no .cls file beside it, and no WordNet id in its name. "
                        "If the tar holds class folders, unpack it."
                    )
                yield Sample(f"{name} in {path}", key, wordnet_id, content)
        check_end(tar)


def _stem(name: str) -> tuple[str, str]:
    folder, _, file = name.rpartition("/")
    return folder, file.partition(".")[0]


def _number(text: bytes, origin: str) -> int:
    if not text.strip().isdigit():
        raise UserError(f"{origin} should hold a class's number, not {text[:20]!r}.")
    return int(text)


def _class_names(folder: Path, train: list[Path], validation: list[Path]) -> dict[Key, str]:
    """From the smaller split where possible."""
    keys = sorted({sample.key for path in validation for sample in _samples(path)}, key=lambda key: f"{key:>9}")
    if all(isinstance(key, str) for key in keys):
        return {key: str(key) for key in keys}
    named = next(_samples(train[0])).wordnet_id
    if keys == list(range(1000)) and (named or train[0].name.startswith("imagenet1k-")):  # as timm numbers them
        return dict(enumerate(wordnet_ids()))  # `_pictures` holds each image's name against this
    in_names = {sample.key: sample.wordnet_id for path in train for sample in _samples(path)} if named else {}
    if all(in_names.get(key) for key in keys):
        return {key: str(in_names[key]) for key in keys}
    listed = folder / CLASS_NAMES
    lines: dict[Key, str] = dict(enumerate(listed.read_text("utf-8-sig").splitlines())) if listed.exists() else {}
    return {key: lines.get(key, f"{key:0>4}") for key in keys}


def _reader(folder: Path, shards: list[Path], names: Callable[[], dict[Key, str]]) -> SplitReader:
    promised = _promised(folder, shards)

    def count() -> ImageCount:
        return ImageCount(sum(1 for path in shards for _ in _samples(path)) if is_quick(shards) else promised)

    def chunks() -> list[Chunk]:
        return [chunk_of([path], partial(_pictures, path, names()), detail=list(names().items())) for path in shards]

    return SplitReader(count, chunks)


def _promised(folder: Path, shards: list[Path]) -> int | None:
    """The number of images by timm's `_info.json`, which also tells whether the last shards are missing."""
    try:
        splits = json.loads((folder / "_info.json").read_bytes())["splits"].values()
        names, count = next((s["filenames"], int(s["num_samples"])) for s in splits if shards[0].name in s["filenames"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration):
        return None
    if missing := sorted(set(names) - {path.name for path in shards}):
        raise UserError(f"{folder} lacks {some(missing)}, which its _info.json lists.")
    return count


def _pictures(path: Path, names: dict[Key, str]) -> Iterator[Picture]:
    labels = {key: label for label, key in enumerate(names)}
    for origin, key, wordnet_id, content in _samples(path, pixels=True):
        if key not in labels:
            raise UserError(
                f"{origin} has the class {key}, which validation lacks. The validation classes are {some(names)}."
            )
        if wordnet_id and class_in_name(names[key]) not in (None, wordnet_id):
            raise UserError(f"{origin} has the label {key}, which stands for another class, {names[key]}.")
        yield Picture(origin, labels[key], content)
