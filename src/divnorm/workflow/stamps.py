"""Stamps: the code and settings behind an output, in a file that is rewritten only when they change.

A table or figure reads its settings from its stamp alone, so it cannot depend on one that the stamp lacks.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.files import write_if_changed
from divnorm.workflow.code_hash import code_hash


def write_stamp(path: Path, modules: list[str], settings: dict[str, Any]) -> None:
    stamp = {"modules": modules, "code": code_hash(*modules), "settings": settings}
    write_if_changed(path, json.dumps(stamp, indent=1, sort_keys=True) + "\n")


def outdate(stamp: Path, *outputs: Path) -> None:
    """Make the stamp newer than these outputs, so that Snakemake makes them again."""
    newest = max((path.stat().st_mtime_ns for path in outputs if path.exists()), default=0)
    if stamp.stat().st_mtime_ns <= newest:
        now = max(time.time_ns(), newest + 10**6)
        os.utime(stamp, ns=(now, now))


@contextmanager
def stamped(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a job's settings, and fail if its output would look newer than a stamp that it does not match."""
    stamp = json.loads(path.read_bytes())
    # The code may have been edited since the workflow started; the stamp must tell what really ran.
    write_stamp(path, stamp["modules"], stamp["settings"])
    before = path.read_bytes()
    yield stamp["settings"]
    if path.read_bytes() != before:
        raise UserError("This job's code or settings changed while it ran. Run the workflow again.")
