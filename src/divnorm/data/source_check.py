"""Refusing a source that holds other images than the data set that is packed under its name.

Each way of comparing is tried only if the quicker ones leave a doubt: the folders' times, every file's times, the
files' bytes, the number of images, and last their pixels. Arrow and SciPy are imported only if something has changed.
"""

import json
import logging
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from divnorm.data.layouts.listing import entries, is_folder, leads_nowhere, some
from divnorm.data.pictures import Chunk, Source
from divnorm.data.source_state import content_checksum, have_same_files, looks_unchanged, stamps_now, state_of
from divnorm.errors import UserError
from divnorm.files import short_hash, write_json
from divnorm.results.manifest import Manifest, SourceState, read_manifest
from divnorm.spec.datasets import DataSpec

THREADS = 4  # it runs on a login node
ANNOUNCED_FROM_BYTES = 10**9


class LastFound(BaseModel):
    """What was last found out about one source and one packed set."""

    state: SourceState | None
    difference: str | None = None
    is_in_doubt: bool = False  # a change was seen since, which the next quick look might miss


def check_source(spec: DataSpec, source: Path, packed: Path, memory: Path) -> None:
    """Raises a UserError if `source` exists and holds other images than `packed`. It writes only under `memory`."""
    source, manifest = source.absolute(), read_manifest(packed)
    if manifest is None or not os.path.exists(source):  # noqa: PTH110
        return
    notes = memory / f"{spec.name}-{short_hash([str(source), manifest.model_dump()])}.json"
    keep_packed = f"To go on with the packed images, take sources.{spec.name} out of your settings."
    try:
        difference = _compare(spec, source, manifest, notes)
    except (UserError, OSError) as error:
        if _is_emptied(source):
            return
        raise UserError(
            f"sources.{spec.name}: {source} cannot be compared with the images that are packed in {packed}. "
            f"{str(error).rstrip('.')}. {keep_packed}"
        ) from error
    if difference and not _is_emptied(source):
        raise UserError(
            f"sources.{spec.name}: {source} holds other images than {packed}, which was packed from "
            f"{manifest.source}: {difference}. To use both, give this study another data_dir and results_dir, or give "
            f"the data set another name under `datasets`. To use only the new images, delete {packed} and move the "
            f"runs of the old ones aside. {keep_packed}"
        )


def _compare(spec: DataSpec, source: Path, manifest: Manifest, notes: Path) -> str | None:
    """How the images differ, if they do."""
    last = LastFound(state=manifest.source_state)
    with suppress(FileNotFoundError, ValueError):
        last = LastFound.model_validate(json.loads(notes.read_bytes()))

    before, is_settled = last.state, not last.difference and not last.is_in_doubt
    if before and before.source == str(source) and is_settled and looks_unchanged(before):
        surroundings = stamps_now(before.surroundings)
        if surroundings == before.surroundings:
            return None
        if list(map(str, _paths_read(source, spec))) == before.paths:
            before.surroundings = surroundings
            write_json(notes, last.model_dump())
            return None

    write_json(notes, last.model_dump() | {"is_in_doubt": True})
    state = state_of(source, _paths_read(source, spec))
    if before and have_same_files(before, state):
        difference = last.difference
    else:
        difference = _difference_in_content(spec, state, manifest, notes.parent)
    write_json(notes, LastFound(state=state, difference=difference).model_dump())
    return difference


def _paths_read(source: Path, spec: DataSpec) -> list[Path]:
    from divnorm.data.layouts.find import paths_read

    return paths_read(source, spec)


def _difference_in_content(spec: DataSpec, state: SourceState, manifest: Manifest, memory: Path) -> str | None:
    from divnorm.data.layouts.find import find_files

    if state.size >= ANNOUNCED_FROM_BYTES:
        logging.getLogger("divnorm").warning(
            f"Comparing the {state.size / 1e9:.0f} GB in {state.source} with the packed {spec.name}, once. To go on "
            f"without that, take sources.{spec.name} out of your settings."
        )
    may_be_a_copy = manifest.source_checksum and manifest.source_state and manifest.source_state.size == state.size
    if may_be_a_copy and content_checksum(state, THREADS) == manifest.source_checksum:
        return None
    with tempfile.TemporaryDirectory(dir=memory) as scratch:
        files = find_files(Path(state.source), Path(scratch), spec)
        if (classes := sorted(files.classes())) != manifest.classes:
            unshared = some(sorted(set(classes) ^ set(manifest.classes)))
            return f"it has {len(classes)} classes and the packed set {len(manifest.classes)} (not shared: {unshared})"
        for (split, summary), reader in zip(manifest.splits.items(), (files.train, files.validation), strict=True):
            count = reader.count().images
            if count is not None and not summary.images <= count <= summary.images + len(summary.skipped):
                return f"it has {count:,} {split} images and the packed set {summary.images:,}"
        return _difference_in_pixels(files.source(), manifest)


def _difference_in_pixels(source: Source, manifest: Manifest) -> str | None:
    from divnorm.data.pack import fingerprint_of, in_canonical_order
    from divnorm.data.shards import KEY, decoded, digest_of

    unreadable: list[str] = []

    def keys_of(chunk: Chunk) -> np.ndarray:
        images = decoded([chunk], len(source.classes), unreadable)
        return np.array([(digest_of(image), picture.label, 0) for picture, image in images], KEY)

    with ThreadPoolExecutor(THREADS) as pool:
        splits = [np.concatenate(list(pool.map(keys_of, chunks))) for chunks in source.splits.values()]
    if fingerprint_of([in_canonical_order(keys, source.classes)[0] for keys in splits]) == manifest.fingerprint:
        return None
    if len(unreadable) > sum(len(summary.skipped) for summary in manifest.splits.values()):
        return f"more of its images cannot be read ({some(sorted(unreadable))})"
    return "some images have other pixels or labels"


def _is_emptied(source: Path) -> bool:
    """A purge of old files leaves their folders, and a disk that is not mounted leaves an empty one."""

    def files_in(folder: os.PathLike[str]) -> Iterator[str]:
        for entry in entries(folder):
            if is_folder(entry):
                yield from files_in(entry)
            elif not leads_nowhere(entry):
                yield entry.path

    with suppress(OSError):
        return not any(files_in(source))
    return False
