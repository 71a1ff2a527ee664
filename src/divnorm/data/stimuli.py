"""Cue-conflict stimuli in a folder or an archive: `<shape>/<shape>N-<texture>M.png`."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from divnorm.data.layouts.archives import unpack
from divnorm.data.layouts.listing import is_hidden, present
from divnorm.errors import UserError
from divnorm.files import short_hash

PUBLISHED = "published"
PUBLISHED_FOLDER, PUBLISHED_FILES, PUBLISHED_BYTES = "style-transfer-preprocessed-512", 1280, 136_489_547
_NAME = re.compile(r"([a-z]+)\d+-([a-z]+)\d+\.png", re.IGNORECASE)


class StimulusFile(NamedTuple):
    path: Path
    shape: str
    texture: str


def list_stimuli(folder: Path) -> list[StimulusFile]:
    # A clone of the authors' repository holds other sets too.
    root = next((path for path in folder.rglob(PUBLISHED_FOLDER) if _is_shown(path, folder)), folder)
    files = [
        StimulusFile(present(path), match[1].lower(), match[2].lower())
        for path in sorted(root.rglob("*"), key=lambda path: path.name.lower())
        if (match := _NAME.fullmatch(path.name)) and _is_shown(path, root)
    ]
    if not files:
        raise UserError(f"sources.cue_conflict: {folder} holds no file named like airplane1-bicycle2.png.")
    if len({file.path.name.lower() for file in files}) < len(files):
        raise UserError(
            f"sources.cue_conflict: {folder} holds several stimuli of the same name. Give the folder of one set."
        )
    return files


def _is_shown(path: Path, folder: Path) -> bool:
    return not is_hidden(path.relative_to(folder).as_posix())


def identity(source: Path) -> str:
    """Changes with the set's names and sizes, but not with its place. Cheap enough for every start."""
    if not source.is_dir():
        return f"archive of {source.stat().st_size} bytes"
    sizes = {file.path.name.lower(): file.path.stat().st_size for file in list_stimuli(source)}
    return PUBLISHED if (len(sizes), sum(sizes.values())) == (PUBLISHED_FILES, PUBLISHED_BYTES) else short_hash(sizes)


@contextmanager
def as_folder(source: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield source if source.is_dir() else unpack(source, Path(scratch))


def check_published(archive: Path) -> None:
    """GitHub builds its archives on request, and promises no checksum for them. So look inside."""
    with as_folder(archive) as folder:
        if identity(folder) != PUBLISHED:
            raise UserError(f"It should hold {PUBLISHED_FILES:,} stimuli of {PUBLISHED_BYTES:,} bytes in all.")
