"""The finished steps of a long measurement, kept on disk so that a job that is stopped loses little."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from divnorm.files import short_hash, write_text


class Steps:
    """`origin` is all that the results depend on. A file with another origin, or a damaged one, is ignored."""

    def __init__(self, file: Path | None = None, origin: Any = None, save_every_seconds: float = 120) -> None:
        self._file, self._origin, self._interval = file, origin, save_every_seconds
        self._saved_at = time.monotonic()
        self._done: dict[str, str] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(file.read_bytes()) if file else {}
            if stored["checksum"] == short_hash([origin, stored["steps"]]):
                self._done = stored["steps"]

    def __len__(self) -> int:
        return len(self._done)

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """What `compute` returns, or returned in an earlier job. It always passes through JSON, so both are alike."""
        if not self._file:  # nothing says which measurement asks, and another may use the same names
            return json.loads(json.dumps(compute()))
        if name not in self._done:
            self._done[name] = json.dumps(compute())
            if time.monotonic() - self._saved_at >= self._interval:
                self.save()
        return json.loads(self._done[name])

    def save(self) -> None:
        if self._file and self._done:
            checksum = short_hash([self._origin, self._done])
            write_text(self._file, json.dumps({"checksum": checksum, "steps": self._done}))
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)
