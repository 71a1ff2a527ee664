"""Parquet files as Hugging Face writes them: `train-00000-of-00003.parquet` and so on."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from divnorm.data.pictures import Part, Picture, Source, part_of
from divnorm.data.sources.folders import VALIDATION_NAMES, visible
from divnorm.errors import UserError


def matches(folder: Path) -> bool:
    return any(path.suffix.lower() == ".parquet" for path in visible(folder))


def read(folder: Path) -> Source:
    train, validation = _shards(folder, ("train",)), _shards(folder, VALIDATION_NAMES)
    classes = _class_names(train[0])
    for path in train + validation:
        if _class_names(path) != classes:
            raise UserError(f"{path} and {train[0]} name different classes.")
    return Source(_wordnet_ids(classes), {"train": _parts(train), "validation": _parts(validation)})


def _shards(folder: Path, split_names: tuple[str, ...]) -> list[Path]:
    for name in split_names:
        pattern = re.compile(rf"{name}([-_].*)?\.parquet", re.IGNORECASE)
        if shards := [path for path in visible(folder) if pattern.fullmatch(path.name)]:
            total = re.search(r"-of-(\d+)", shards[0].name)
            if total and int(total[1]) != len(shards):
                raise UserError(f"{folder} has {len(shards)} {name} files, whose names say {int(total[1])}.")
            return shards
    raise UserError(f"{folder} has no Parquet file whose name starts with {' or '.join(split_names)}.")


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from error


def _columns(path: Path, schema: pa.Schema) -> list[str]:
    """The names of the image column and the label column."""
    found = []
    for choices in (("img", "image"), ("fine_label", "label")):
        if not (present := [name for name in choices if name in schema.names]):
            raise UserError(f"{path} has no column named {' or '.join(choices)}.")
        found.append(present[0])
    return found


def _class_names(path: Path) -> list[str]:
    with _opened(path) as file:
        schema = file.schema_arrow
    _, label = _columns(path, schema)
    try:
        return list(json.loads(schema.metadata[b"huggingface"])["info"]["features"][label]["names"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} has no class names for {label} in its 'huggingface' metadata.") from error


def _wordnet_ids(names: list[str]) -> list[str]:
    """Hugging Face's ImageNet names its classes in words, in the order of their sorted WordNet ids."""
    if len(names) == 1000 and names[0].startswith("tench") and names[-1].startswith("toilet"):
        return Path(__file__).with_name("imagenet_wnids.txt").read_text().split()
    return names


def _parts(shards: list[Path]) -> list[Part]:
    return [part_of([path], partial(_pictures, path)) for path in shards]


def _pictures(path: Path) -> Iterator[Picture]:
    with _opened(path) as file:
        image, label = _columns(path, file.schema_arrow)
        batches = file.iter_batches(256, columns=[image, label])
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            content = row[image].get("bytes") if isinstance(row[image], dict) else row[image]
            if not isinstance(content, bytes) or not isinstance(row[label], int):
                raise UserError(f"{path}, row {number}, lacks an image or a numeric label.")
            yield Picture(f"{path}, row {number}", row[label], content)
