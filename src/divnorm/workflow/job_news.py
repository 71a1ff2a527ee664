"""Following a job's log as it grows, on this machine or on a node, for the lines that a user wants to see."""

import re
from contextlib import suppress
from pathlib import Path

from divnorm.locks import WAITING

SLOW_PATH = "Slow path: "
LONG_EPOCH_SECONDS = 60
_HEAD_BYTES = 64  # they hold the time of the first line
# A job prints its own errors, and its line says that it has ended.
_NO_NEWS_OF_A_RUN = re.compile(r"(Error|Interrupted): |learned$|.*, seed \d+: \w+, \{")


class FollowedLog:
    """Only what is written from now on counts."""

    def __init__(self, file: Path, *, of_training: bool) -> None:
        self._file, self._of_training = file, of_training
        self._head, self._read = b"", 0
        self._new_text()

    def news(self) -> list[str]:
        return list(filter(self._is_news, re.findall(r"^[\d-]{10} [\d:]{8} (.*)", self._new_text(), re.MULTILINE)))

    def _new_text(self) -> str:
        """Whole lines. Snakemake deletes the log of an earlier attempt only after it has announced the job."""
        with suppress(OSError):
            if self._file.is_file():
                with self._file.open("rb") as file:
                    head = file.read(_HEAD_BYTES)
                    start = file.seek(self._read if head.startswith(self._head) else 0)
                    lines = b"".join(file.read().rpartition(b"\n")[:2])
                self._head, self._read = head, start + len(lines)
                return lines.decode(errors="replace")
        return ""

    def _is_news(self, message: str) -> bool:
        """Of short epochs, the first and ten more: the paper's study has tens of thousands."""
        if not self._of_training:
            return message.startswith((WAITING, SLOW_PATH))
        if found := re.fullmatch(r"epoch (\d+)/(\d+): .*, (\d+) s", message):
            epoch, epochs, seconds = map(int, found.groups())
            return epoch == 1 or 10 * epoch // epochs > 10 * (epoch - 1) // epochs or seconds >= LONG_EPOCH_SECONDS
        return not _NO_NEWS_OF_A_RUN.match(message)
