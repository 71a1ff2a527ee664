"""Writing a packed data set, in parallel and resumably. docs/formats.md describes the files."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from divnorm.data.layouts.find import open_source, paths_read
from divnorm.data.pictures import Source
from divnorm.data.shapes import generate
from divnorm.data.shards import Shard, ShardSummary, grouped
from divnorm.data.source_look import listing_of, look_at
from divnorm.errors import UserError
from divnorm.files import atomic, checksum, write_json
from divnorm.locks import locked
from divnorm.results.manifest import MANIFEST, Manifest, Split, SplitSummary, index_name, read_manifest
from divnorm.results.version import made_by
from divnorm.spec.datasets import DataSpec

NAMED_AT_MOST = 20


def pack(
    spec: DataSpec, source_path: Path | None, folder: Path, *, threads: int = 1, skip_unreadable: bool = False
) -> Manifest:
    """Pack the source into `folder`, unless that is done already.

    The folder appears whole or not at all. Until then finished shards wait in a hidden one, for the next attempt.
    """
    if manifest := read_manifest(folder):  # without the lock, since the folder may be someone else's
        return manifest
    staging = folder.with_name(f".{folder.name}.packing")
    with room_to_unpack(folder) as scratch:
        if manifest := read_manifest(folder):
            return manifest
        try:
            # Before the images are read, so that a change while they are packed is noticed later.
            look = look_at(source_path, paths_read(source_path, spec)) if source_path else None
            source = _open(spec, source_path, scratch)
            manifest = write_packed(spec, source, source_path, staging, threads, skip_unreadable)
            if look:
                look.listing, manifest.source_look = look.listing or listing_of(source), look
                write_json(staging / MANIFEST, manifest.model_dump())
        finally:
            with suppress(OSError):
                staging.rmdir()  # if it is empty
        shutil.rmtree(folder, ignore_errors=True)  # whatever a purge left
        staging.rename(folder)
        _tidy(folder, manifest)
    return manifest


@contextmanager
def room_to_unpack(folder: Path) -> Iterator[Path]:
    """A path beside `folder` for a source's archive, under the lock of `folder`. What a killed job left is removed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch, lock = (folder.with_name(f".{folder.name}.{use}") for use in ("unpacked", "lock"))
    with locked(lock, "packing these images"):
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _open(spec: DataSpec, source_path: Path | None, scratch: Path) -> Source:
    if spec.per_class:
        return generate(spec.dataset.side, spec.per_class)
    if source_path is None:
        raise UserError(f"Set sources.{spec.name} to the folder or archive that holds {spec.dataset.title}.")
    return open_source(source_path, scratch, spec)


def write_packed(
    spec: DataSpec, source: Source, source_path: Path | None, folder: Path, threads: int, skip_unreadable: bool
) -> Manifest:
    shards = {
        split: [
            Shard(folder / f"{split}-{number:05d}.arrow", spec, len(source.classes), chunks)
            for number, chunks in enumerate(grouped(source.splits[split]))
        ]
        for split in source.splits
    }
    # Threads will do: decoding, hashing, resizing and encoding all let go of Python's lock.
    with ThreadPoolExecutor(threads) as pool:
        summaries = {split: list(pool.map(Shard.pack, shards[split])) for split in shards}
    unreadable = {split: [problem for each in summaries[split] for problem in each.unreadable] for split in shards}
    if not skip_unreadable:
        _refuse([problem for problems in unreadable.values() for problem in problems])

    counts = {split: np.sum([each.per_class for each in summaries[split]], axis=0) for split in shards}
    keys = [_write_index(folder, split, source.classes, shards[split], counts[split]) for split in shards]
    moments = {split: _moments(summaries[split]) for split in shards}
    count, total, squares = moments.get("train", next(iter(moments.values()))) / 255.0 ** np.arange(3)[:, None]
    std = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    if std.min() < 1e-6:
        raise UserError(
            f"A colour channel is the same in every training image of {source_path}, so the images cannot be "
            "standardised."
        )
    manifest = Manifest(
        name=spec.name,
        fingerprint=fingerprint_of(keys),
        encoding="file" if spec.dataset.photos else "raw",
        classes=sorted(source.classes),
        classes_in_source_order=source.classes if source_path else None,
        mean=(total / count).tolist(),
        std=std.tolist(),
        splits={
            split: SplitSummary(
                images=int(counts[split].sum()),
                pixel_sum=int(moments[split][1].sum()),
                shards=[shard.path.name for shard in shards[split]],
                skipped=unreadable[split],
            )
            for split in shards
        },
        source=os.path.realpath(source_path) if source_path else None,
        made_by=made_by(),
    )
    with ThreadPoolExecutor(threads) as pool:
        names = manifest.files()
        manifest.checksums = dict(zip(names, pool.map(checksum, map(folder.joinpath, names)), strict=True))
    write_json(folder / MANIFEST, manifest.model_dump())
    return manifest


def _refuse(unreadable: list[str]) -> None:
    if unreadable:
        named = "".join(f"\n  {problem}" for problem in unreadable[:NAMED_AT_MOST])
        raise UserError(
            f"Images that cannot be read: {len(unreadable)}. Replace them, or set packing.skip_unreadable to true. "
            f"Packing will continue where it stopped.{named}"
        )


def _moments(summaries: list[ShardSummary]) -> np.ndarray:
    """For each channel: the number of pixels, their sum, and the sum of their squares."""
    histogram = np.sum([each.histogram for each in summaries], axis=0).reshape(3, 256)
    moments: np.ndarray = np.arange(256) ** np.arange(3)[:, None] @ histogram.T
    return moments


def _write_index(folder: Path, split: Split, classes: list[str], shards: list[Shard], counts: np.ndarray) -> np.ndarray:
    """Returns the split's keys, in order."""
    if missing := np.flatnonzero(counts == 0).tolist():
        raise UserError(f"The class {classes[missing[0]]!r} has no {split} images.")
    keys, rows = in_canonical_order(np.concatenate([shard.stored_keys() for shard in shards]), classes)
    index = pa.table({"label": keys["label"], "row": rows, "crc32": keys["crc32"]})
    path = folder / index_name(split)
    with atomic(path) as temporary, temporary.open("wb") as file, pa.ipc.new_file(file, index.schema) as writer:
        writer.write_table(index)
    return keys


def in_canonical_order(keys: np.ndarray, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The keys in an order that depends on the pixels alone, labelled by the sorted classes; and where each was."""
    keys["label"] = np.argsort(np.argsort(classes, kind="stable"))[keys["label"]]
    rows = np.lexsort((keys["label"], keys["digest"]))
    return keys[rows], rows


def fingerprint_of(splits: list[np.ndarray]) -> str:
    """From each split's keys, in the canonical order."""
    hashes = (hashlib.sha256(keys["digest"].tobytes() + keys["label"].tobytes()).digest() for keys in splits)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def _tidy(folder: Path, manifest: Manifest) -> None:
    for path in folder.iterdir():
        if path.name not in (MANIFEST, *manifest.files()):
            path.unlink()
