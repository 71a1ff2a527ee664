"""Locks on what two jobs must not write at once."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from divnorm.errors import UserError

WAITING = "Waiting for another process"
PATIENCE_SECONDS = 60  # in a Slurm job. A requeued job's predecessor has ended by then.


class StillLocked(UserError):
    """A Slurm job has stopped waiting, since it would be charged for the wait."""

    def __init__(self, path: Path, activity: str) -> None:
        super().__init__(f"Another process is still {activity}. Try again when that process has ended.")
        self.path = path


def say_waiting(activity: str) -> None:
    """In a job's log, from which the workflow shows it. Outside a job, Python prints a warning on standard error."""
    logging.getLogger("divnorm").warning("%s, which is %s.", WAITING, activity)


@contextmanager
def locked(path: Path, activity: str, *, patient: bool = False) -> Iterator[None]:
    """Says so if it has to wait. `activity` is what the lock's holder does, such as `training this run`.

    A Slurm job soon gives up, unless it is `patient`.
    """
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say_waiting(activity)
        gives_up = "SLURM_JOB_ID" in os.environ and not patient
        try:
            lock.acquire(timeout=PATIENCE_SECONDS if gives_up else -1, poll_interval=0.5)
        except Timeout:
            raise StillLocked(path, activity) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    try:
        if path.exists():
            with FileLock(path, blocking=False):
                pass
    except Timeout:
        return True
    except PermissionError:
        pass  # someone else's results
    return False
