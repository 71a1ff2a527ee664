"""Telling which numbered files make up each split: `train-00000-of-00003.parquet`, `imagenet1k-train-0000.tar`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from divnorm.data.layouts.listing import TRAIN_NAMES, VALIDATION_NAMES, entries, named, present, some
from divnorm.data.layouts.match import DataSetFiles, LayoutMatch
from divnorm.errors import UserError

_NAME = re.compile(rf"(?:(.*?)[-_.])??({'|'.join(TRAIN_NAMES + VALIDATION_NAMES)})(?:[-_.\d].*)")
_IN_SPLIT_FOLDER = re.compile(r"(?:[a-z]+[-_])*\d+(?:-of-\d+)?\..*")
Open = Callable[[list[Path], list[Path]], DataSetFiles]  # from the files of training and of validation


def matches(folder: Path, suffixes: tuple[str, ...], read: Open) -> Iterator[LayoutMatch]:
    """One for each prefix, the empty one first."""
    sets: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in _files(folder, suffixes):
        if match := _NAME.fullmatch(path.name.lower()):
            sets[match[1] or ""][match[2]].append(path)
    for name in () if sets else TRAIN_NAMES + VALIDATION_NAMES:
        if (inner := named(folder, name)) and inner.is_dir():
            sets[""][name] = [path for path in _files(inner, suffixes) if _is_numbered(path.name.lower())]
    for prefix, files in sorted(sets.items()):
        if any(files[name] for name in TRAIN_NAMES):
            yield LayoutMatch(folder, partial(_open, folder, files, read), prefix)


def prefix_of(name: str) -> str | None:
    """None if the file is not named for a split."""
    return match[1] or "" if (match := _NAME.fullmatch(name.lower())) else None


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    names = ((entry, entry.name.lower()) for entry in entries(folder))
    # `cache-` is what Hugging Face's `map` and `shuffle` leave. ImageNet's own archives are no shards.
    others = "cache-", "ilsvrc", "train_blurred.t", "val_blurred.t"
    return [Path(each) for each, name in names if name.endswith(suffixes) and not name.startswith(others)]


def _is_numbered(name: str) -> bool:
    return bool(_IN_SPLIT_FOLDER.fullmatch(name) or _NAME.fullmatch(name))


def _open(folder: Path, files: dict[str, list[Path]], read: Open) -> DataSetFiles:
    return read(_split(folder, files, TRAIN_NAMES), _split(folder, files, VALIDATION_NAMES))


def _split(folder: Path, files: dict[str, list[Path]], names: tuple[str, ...]) -> list[Path]:
    name = next((name for name in names if files[name]), None)
    if name is None:
        raise UserError(f"{folder} has training files, but none named for {' or '.join(names)}.")
    shards = [present(path) for path in files[name]]
    for total in {int(total) for path in shards for total in re.findall(r"-of-(\d+)", path.name)}:
        if total != len(shards):
            raise UserError(
                f"{folder} has {len(shards)} {name} files, whose names say that there should be {total}. Get a "
                "complete copy."
            )
    numbers = {int(last) for path in shards for last in re.findall(r"(?:^|[-_])(\d{1,6})\.t(?:ar|gz)", path.name)}
    if gaps := sorted(set(range(1, max(numbers, default=0))) - numbers):
        raise UserError(f"{folder} lacks the {name} tars numbered {some(gaps)}. Get a complete copy.")
    return shards
