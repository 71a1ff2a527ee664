"""A job's log, and how errors reach the user."""

import errno
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from divnorm.errors import UserError
from divnorm.locks import StillLocked
from divnorm.train.stopping import Interrupted
from divnorm.workflow.slurm import note_lasting_error, note_lock, requeue_if_warned

log = logging.getLogger("divnorm")


class OutOfTime(UserError):
    """A retry has more time."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the process with the message alone, where the user can put it right."""
    try:
        yield
    except (UserError, OSError, Interrupted) as error:
        message = f"{'Interrupted' if isinstance(error, Interrupted) else 'Error'}: {error}"
        print(message, file=sys.stderr, flush=True)
        if log.handlers:
            log.error(message)
        if isinstance(error, Interrupted):
            requeue_if_warned()
        raise SystemExit(1) from None


def log_handler(file: Path) -> logging.Handler:
    file.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    return handler


def log_to(file: Path) -> None:
    logging.raiseExceptions = False  # a full disk has its own message
    log.addHandler(log_handler(file))
    log.setLevel(logging.INFO)


@contextmanager
def as_job() -> Iterator[None]:
    """Around all that a job's process does."""
    with plain_errors():
        try:
            yield
        except Exception as error:
            if isinstance(error, StillLocked):
                note_lock(error.path)
            elif not _may_pass(error):
                note_lasting_error(str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
            if not isinstance(error, UserError | OSError | Interrupted):
                log.exception("Error: %s: %s", type(error).__name__, error)
            raise


def _may_pass(error: Exception) -> bool:
    """By itself, or with more time or memory, so that even the same node is worth another try."""
    if isinstance(error, OSError):
        return error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)
    if isinstance(error, UserError) and isinstance(error.__cause__, MemoryError | OSError):
        return _may_pass(error.__cause__)
    if isinstance(error, RuntimeError):  # torch raises this for a lack of memory and for a mistake in a layer alike
        return bool(re.search("memory|alloc|cuda|cudnn|cublas|worker|thread", str(error), re.IGNORECASE))
    return isinstance(error, MemoryError | Interrupted | OutOfTime)
