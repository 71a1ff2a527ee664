"""Hugging Face's tables: the Hub's Parquet files, and the Arrow files of its cache and of `save_to_disk`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from divnorm.data.categories import wordnet_ids
from divnorm.data.layouts import numbered_files
from divnorm.data.layouts.listing import some, unreadable
from divnorm.data.layouts.match import DataSetFiles, ImageCount, LayoutMatch, SplitReader, from_file
from divnorm.data.pictures import Picture, chunk_of
from divnorm.errors import UserError
from divnorm.results.manifest import index_name

ROWS_AT_ONCE = 64


def matches(folder: Path) -> Iterator[LayoutMatch]:
    yield from numbered_files.matches(folder, (".parquet",), _open)
    if not (folder / index_name("train")).exists():  # which is a packed set of ours
        yield from numbered_files.matches(folder, (".arrow",), _open)


def _open(train: list[Path], validation: list[Path]) -> DataSetFiles:
    names = _class_names(train[0])
    for path in train + validation:
        if _class_names(path) != names:
            raise UserError(f"{path} and {train[0]} name different classes.")
    # Hugging Face's ImageNet names its classes in words, in the order of their sorted WordNet ids.
    in_words = len(names) == 1000 and names[0].startswith("tench") and names[-1].startswith("toilet")
    classes = wordnet_ids if in_words else lambda: names
    layout = f"Hugging Face's {_kind(train[0])} files"
    return DataSetFiles(layout, classes, _reader(train), _reader(validation), train + validation)


def _reader(shards: list[Path]) -> SplitReader:
    return SplitReader(
        lambda: ImageCount(sum(map(_rows, shards))),
        lambda: [chunk_of([path], partial(_pictures, path)) for path in shards],
    )


def _kind(path: Path) -> str:
    return "Parquet" if path.suffix.lower() == ".parquet" else "Arrow"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise unreadable(path, _kind(path), error) from error


def _schema(path: Path) -> pa.Schema:
    with _reading(path), pa.OSFile(str(path)) as file:
        return pq.read_schema(file) if _kind(path) == "Parquet" else pa.ipc.open_stream(file).schema


def _rows(path: Path) -> int:
    with _reading(path), pa.memory_map(str(path)) as file:  # mapped, so that the images are not read
        if _kind(path) == "Parquet":
            return int(pq.read_metadata(file).num_rows)
        return sum(map(len, pa.ipc.open_stream(file)))


def _batches(path: Path, columns: list[str]) -> Iterator[pa.RecordBatch]:
    with _reading(path), pa.OSFile(str(path)) as file:
        if _kind(path) == "Parquet":
            # Page by page. By default a whole row group is read, and those before it are kept.
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            yield from parquet.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False)
        else:
            for batch in pa.ipc.open_stream(file):
                yield from (batch.select(columns).slice(at, ROWS_AT_ONCE) for at in range(0, len(batch), ROWS_AT_ONCE))


def _columns(path: Path, schema: pa.Schema) -> list[str]:
    """The names of the image column and the label column."""
    found = []
    for choices in (("img", "image"), ("fine_label", "label", "labels")):
        if not (present := [name for name in choices if name in schema.names]):
            raise UserError(f"{path} has no column named {' or '.join(choices)}, only {some(schema.names)}.")
        found.append(present[0])
    return found


def _class_names(path: Path) -> list[str]:
    schema = _schema(path)
    _, label = _columns(path, schema)
    try:
        return list(json.loads(schema.metadata[b"huggingface"])["info"]["features"][label]["names"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} has no class names for {label} in its 'huggingface' metadata.") from error


def _pictures(path: Path) -> Iterator[Picture]:
    columns = _columns(path, _schema(path))
    for number, row in enumerate(row for batch in _batches(path, columns) for row in batch.to_pylist()):
        image, label = (row[column] for column in columns)
        content, file = (image.get("bytes"), image.get("path")) if isinstance(image, dict) else (image, None)
        if not isinstance(label, int) or not (isinstance(content, bytes) or file):
            raise UserError(f"{path}, row {number}, lacks an image or a numeric label.")
        if isinstance(content, bytes):
            yield Picture(f"{path}, row {number}", label, content)
        else:  # the cache of a set that was loaded from files holds only their paths
            yield from_file(str(path.parent / str(file)), label)
