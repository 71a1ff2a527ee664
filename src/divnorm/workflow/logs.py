"""A job's log, and how errors reach the user."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from divnorm.errors import UserError
from divnorm.train.stopping import Interrupted
from divnorm.workflow.slurm import requeue_if_warned

log = logging.getLogger("divnorm")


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


def log_to(file: Path) -> None:
    handler = logging.FileHandler(file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.raiseExceptions = False  # a full disk has its own message
    log.addHandler(handler)
    log.setLevel(logging.INFO)


@contextmanager
def as_job() -> Iterator[None]:
    """Around all that a job's process does."""
    try:
        with plain_errors():
            yield
    except Exception as error:
        log.exception("Error: %s: %s", type(error).__name__, error)
        raise
