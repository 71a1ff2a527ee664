"""For the `pack` job: refusing a source that holds other images than the data set that is packed under its name."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from divnorm.data.layouts.find import find_files, paths_read
from divnorm.data.layouts.listing import entries, is_folder, leads_nowhere, some
from divnorm.data.layouts.match import DataSetFiles
from divnorm.data.pack import fingerprint_of, in_canonical_order, room_to_unpack
from divnorm.data.packed import PackedSplit
from divnorm.data.pictures import Chunk, Source
from divnorm.data.shards import KEY, decoded, digest_of, encoded
from divnorm.data.source_look import Findings, findings_file, listing_of, look_at, needs_comparing, read_findings
from divnorm.errors import UserError
from divnorm.files import write_json
from divnorm.results.manifest import Manifest, read_manifest
from divnorm.spec.datasets import DataSpec

# Releases before 0.3.0 kept no listing. For a source this large, a sample then stands in for hours of decoding.
SAMPLED_FROM_BYTES, SAMPLES_PER_SPLIT = 10**10, 20


def check_source(spec: DataSpec, source: Path, packed: Path, memory: Path, threads: int = 1) -> None:
    """Raises a UserError if `source` exists and holds other images than `packed`. The findings go under `memory`."""
    if not (manifest := read_manifest(packed)) or not needs_comparing(source, packed, memory):
        return
    findings, difference = read_findings(source, manifest, memory), None
    keep_packed = f"To go on with the packed images, take sources.{spec.name} out of your settings."
    try:
        if source.is_dir() and not any(_files_in(source)):  # purged, or a disk that is not mounted
            findings.look = look_at(source, [source])
        else:
            with room_to_unpack(packed if os.access(packed.parent, os.W_OK) else memory / packed.name) as scratch:
                difference = _compare(spec, source, packed, manifest, findings, scratch, threads)
    except (UserError, OSError) as error:
        raise UserError(
            f"sources.{spec.name}: {source} cannot be compared with the images that are packed in {packed}. "
            f"{str(error).rstrip('.')}. {keep_packed}"
        ) from error
    write_json(findings_file(source, manifest, memory), findings.model_dump())
    if difference:
        raise UserError(
            f"sources.{spec.name}: {source} holds other images than {packed}, which was packed from {manifest.source}: "
            f"{difference}. {keep_packed} To use only the new images, delete {packed} and move the runs of the old "
            "images away. To use both, give this study another data_dir and results_dir."
        )


def _compare(
    spec: DataSpec, path: Path, packed: Path, manifest: Manifest, findings: Findings, scratch: Path, threads: int
) -> str | None:
    """How the images differ, if they do. Images are read only for a listing that `findings` lacks."""
    paths = paths_read(path, spec)
    look = look_at(path, paths)
    may_sample = not manifest.source_look and None not in findings.differences.values()
    is_where_it_was = manifest.source == os.path.realpath(path)
    if may_sample and look.listing and is_where_it_was and paths[0].stat().st_size >= SAMPLED_FROM_BYTES:
        findings.differences[look.listing] = None  # an archive gives no sample until all of it is unpacked
    files = cache(partial(find_files, path, scratch, spec))
    source = cache(lambda: files().source())
    look.listing = look.listing or listing_of(source())
    if look.listing not in findings.differences:
        difference = _difference_in_numbers(files(), manifest)
        if not difference and not (may_sample and _is_large_and_samples_agree(spec, source(), packed)):
            difference = _difference_in_pixels(source(), manifest, threads)
        findings.differences[look.listing] = difference
    if not findings.differences[look.listing]:
        findings.look = look
    return findings.differences[look.listing]


def _difference_in_numbers(files: DataSetFiles, manifest: Manifest) -> str | None:
    if (classes := sorted(files.classes())) != manifest.classes:
        unshared = some(sorted(set(classes) ^ set(manifest.classes)))
        return f"it has {len(classes)} classes and the packed set {len(manifest.classes)} (not shared: {unshared})"
    for (split, summary), reader in zip(manifest.splits.items(), (files.train, files.validation), strict=True):
        count = reader.count().images
        if count is not None and not summary.images <= count <= summary.images + len(summary.skipped):
            return f"it has {count:,} {split} images and the packed set {summary.images:,}"
    return None


def _is_large_and_samples_agree(spec: DataSpec, source: Source, packed: Path) -> bool:
    if sum(chunk.size for chunks in source.splits.values() for chunk in chunks) < SAMPLED_FROM_BYTES:
        return False
    for split, chunks in source.splits.items():
        stored = PackedSplit(packed, split)
        for chunk in chunks[:: max(1, len(chunks) // SAMPLES_PER_SPLIT)]:
            for picture, image in islice(decoded([chunk], len(source.classes), []), 1):
                of_its_class = stored.labels == stored.manifest.classes.index(source.classes[picture.label])
                if encoded(spec, picture, image)[1] not in map(stored.content, np.flatnonzero(of_its_class).tolist()):
                    return False
    return True


def _difference_in_pixels(source: Source, manifest: Manifest, threads: int) -> str | None:
    unreadable: list[str] = []

    def keys_of(chunk: Chunk) -> np.ndarray:
        images = decoded([chunk], len(source.classes), unreadable)
        return np.array([(digest_of(image), picture.label, 0) for picture, image in images], KEY)

    with ThreadPoolExecutor(threads) as pool:
        splits = [np.concatenate(list(pool.map(keys_of, chunks))) for chunks in source.splits.values()]
    if fingerprint_of([in_canonical_order(keys, source.classes)[0] for keys in splits]) == manifest.fingerprint:
        return None
    if len(unreadable) > sum(len(summary.skipped) for summary in manifest.splits.values()):
        return f"more of its images cannot be read ({some(sorted(unreadable))})"
    return "some images have other pixels or labels"


def _files_in(folder: os.PathLike[str]) -> Iterator[str]:
    try:
        for entry in entries(folder):
            if is_folder(entry):
                yield from _files_in(entry)
            elif not leads_nowhere(entry):
                yield entry.path
    except PermissionError:  # someone else's folder, beside the data set
        yield os.fspath(folder)
