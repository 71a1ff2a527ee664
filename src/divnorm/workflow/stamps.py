"""Stamps and origins, which together decide what is made again.

A stamp holds the code and settings that an output should be made from, and is rewritten only when they change.
An origin, written with the output, holds what it was made from. If the two differ, the stamp is outdated.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from divnorm.files import read_versioned, write_json

FORMAT_VERSION = 1
_OUTDATED = "outdated_at"


def ensure_stamp(path: Path) -> None:
    """Snakemake lists each folder once, and would not see a stamp that is first written when a job asks for it."""
    if not path.exists():
        write_json(path, {})


def write_stamp(path: Path, stamp: dict[str, Any]) -> None:
    if _read(path) != stamp:
        write_json(path, stamp)


@cache
def outdate(path: Path) -> None:
    """Have Snakemake remake what depends on this stamp. Touching it would not do: small files go by checksum."""
    write_json(path, _read(path) | {_OUTDATED: time.time_ns()})


@contextmanager
def recording(path: Path, origin: dict[str, Any]) -> Iterator[None]:
    """Write the origin of what the block makes. If the block fails there is none."""
    path.unlink(missing_ok=True)
    yield
    write_json(path, {"format_version": FORMAT_VERSION, **origin})


def has_origin(path: Path, origin: dict[str, Any]) -> bool:
    """By content and not by times, which copying, syncing and reverting an edit change."""
    with suppress(FileNotFoundError):
        return origin.items() <= read_versioned(path, FORMAT_VERSION).items()
    return False


def _read(path: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return {key: value for key, value in json.loads(path.read_bytes()).items() if key != _OUTDATED}
    return {}
