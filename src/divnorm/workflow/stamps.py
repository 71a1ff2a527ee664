"""Stamps: the code and settings behind an output, in a file that is rewritten only when they change.

A table or figure reads its settings from its stamp alone, so it cannot depend on one that the stamp lacks.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.workflow.code_hash import code_hash

_OUTDATED = "outdated_at"


def write_stamp(path: Path, modules: list[str], settings: dict[str, Any]) -> None:
    stamp = {"modules": modules, "code": code_hash(*modules), "settings": settings}
    if _read(path) != stamp:
        _write(path, stamp)


@cache
def outdate(path: Path) -> None:
    """Have Snakemake remake what depends on this stamp. Touching it would not do: small files go by checksum."""
    _write(path, _read(path) | {_OUTDATED: time.time_ns()})


@contextmanager
def stamped(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a job's settings, and fail if its output would look newer than a stamp that it does not match."""
    stamp = _read(path)
    # The code may have been edited since the workflow started; the stamp must tell what really ran.
    write_stamp(path, stamp["modules"], stamp["settings"])
    before = _read(path)
    yield stamp["settings"]
    if _read(path) != before:
        raise UserError("This job's code or settings changed while it ran. Run the workflow again.")


def _read(path: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return {key: value for key, value in json.loads(path.read_bytes()).items() if key != _OUTDATED}
    return {}


def _write(path: Path, stamp: dict[str, Any]) -> None:
    write_text(path, json.dumps(stamp, indent=1, sort_keys=True) + "\n")
