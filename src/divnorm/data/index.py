"""A split's index: its images in an order that depends on their pixels alone. It is sorted on disk."""

import hashlib
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from divnorm.errors import UserError
from divnorm.files import atomic

SCHEMA = pa.schema([("label", pa.int32()), ("row", pa.int64())])
ROWS_PER_BATCH = 2000


def write_index(path: Path, keys: Iterable[tuple[bytes, int]]) -> bytes:
    """From each stored image's digest and label. Returns a hash of all the digests, then all the labels, in order."""
    try:
        with closing(sqlite3.connect("")) as sorter:  # a temporary file that SQLite removes by itself
            sorter.execute("PRAGMA cache_size = -256")  # kB
            sorter.execute("CREATE TABLE images (digest, label, row, PRIMARY KEY (digest, label, row)) WITHOUT ROWID")
            sorter.executemany("INSERT INTO images VALUES (?, ?, ?)", ((*key, row) for row, key in enumerate(keys)))
            return _write_sorted(path, sorter)
    except sqlite3.OperationalError as error:
        raise UserError(
            f"Cannot sort {path.name} in the temporary folder: {error}. Free some space, or set TMPDIR."
        ) from error


def _write_sorted(path: Path, sorter: sqlite3.Connection) -> bytes:
    fingerprint = hashlib.sha256()
    for (digest,) in sorter.execute("SELECT digest FROM images ORDER BY digest, label, row"):
        fingerprint.update(digest)
    ordered = sorter.execute("SELECT label, row FROM images ORDER BY digest, label, row")
    with atomic(path) as temporary, temporary.open("wb") as file, pa.ipc.new_file(file, SCHEMA) as writer:
        while batch := ordered.fetchmany(ROWS_PER_BATCH):
            labels, rows = zip(*batch, strict=True)
            fingerprint.update(np.array(labels, "<i4").tobytes())
            writer.write_batch(pa.record_batch([labels, rows], schema=SCHEMA))
    return fingerprint.digest()
