"""One cheap look at a source, for every start: the times of its folders, and of the files that hold whole splits.

A folder's time changes when a file in it is added, removed or renamed. No image is read, or even listed.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from stat import S_ISDIR

from pydantic import BaseModel

from divnorm.data.layouts.listing import LISTING_THREADS, subfolders
from divnorm.data.pictures import Source
from divnorm.files import short_hash
from divnorm.results.manifest import Manifest, SourceLook, read_manifest


class Findings(BaseModel):
    """What is known of one source and one packed set."""

    look: SourceLook | None = None  # when the source was last found to hold the packed images
    differences: dict[str, str | None] = {}  # by listing: how its images differ from the packed images, if they do


def needs_comparing(source: Path, packed: Path, memory: Path) -> bool:
    """Whether both are there, and the source no longer looks as it did when it held the packed images."""
    manifest = read_manifest(packed)
    if manifest is None or not os.path.exists(source):  # noqa: PTH110
        return False
    look = read_findings(source, manifest, memory).look
    return not look or any(_stamp(path) != stamp for path, stamp in look.stamps.items())


def read_findings(source: Path, manifest: Manifest, memory: Path) -> Findings:
    with suppress(FileNotFoundError, ValueError):
        return Findings.model_validate_json(findings_file(source, manifest, memory).read_bytes())
    look = manifest.source_look
    if look and look.listing and (look.place == _place(source) or manifest.source == os.path.realpath(source)):
        return Findings(look=look, differences={look.listing: None})
    return Findings()


def findings_file(source: Path, manifest: Manifest, memory: Path) -> Path:
    packed_from = manifest.source_look and manifest.source_look.listing
    return memory / f"{manifest.name}-{short_hash([_place(source), manifest.fingerprint, packed_from])}.json"


def look_at(source: Path, paths: list[Path]) -> SourceLook:
    """`paths` are what the data set is read from. A single file is an archive, whose stamp serves as its listing."""
    is_archive = len(paths) == 1 and paths[0].is_file()
    # A new file beside them may be another shard, or a split that is preferred.
    around = [each for path in paths for each in path.parents if each == path.parent or each.is_relative_to(source)]
    stamps = {str(path): _stamp(path) for path in dict.fromkeys(paths if paths == [source] else [*paths, *around])}
    folders = list(filter(Path.is_dir, paths))
    with ThreadPoolExecutor(LISTING_THREADS) as pool:
        while folders := list(chain.from_iterable(pool.map(subfolders, folders))):
            stamps |= {str(folder): _stamp(folder) for folder in folders}
    return SourceLook(place=_place(source), stamps=stamps, listing=_stamp(paths[0]) if is_archive else None)


def listing_of(source: Source) -> str:
    return short_hash([source.classes, [[chunk.signature for chunk in chunks] for chunks in source.splits.values()]])


def _place(source: Path) -> str:
    """From the working folder if the source lies in it, so that the two can move together."""
    real = Path(os.path.realpath(source))
    return str(real.relative_to(Path.cwd()) if real.is_relative_to(Path.cwd()) else real)


def _stamp(path: Path | str) -> str:
    with suppress(OSError):
        facts = os.stat(path)  # noqa: PTH116
        return f"{facts.st_mtime_ns}" if S_ISDIR(facts.st_mode) else f"{facts.st_mtime_ns} {facts.st_size}"
    return "absent"
