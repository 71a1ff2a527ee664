"""Telling how training goes: plain lines in the log, which the workflow follows, and a bar on a terminal."""

import fcntl
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("divnorm")


@contextmanager
def logging_to(handler: logging.Handler | None) -> Iterator[None]:
    """In place of the job's own log, if a handler is given."""
    before = log.handlers
    log.handlers = [handler] if handler else before
    try:
        yield
    finally:
        log.handlers = before


@contextmanager
def bar(label: str, done: int, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function that advances the bar. Jobs that share a terminal take turns to show one."""
    with ExitStack() as stack:
        if not _claim_terminal(stack):
            yield lambda: None
            return
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        progress = Progress(*columns, console=Console(file=sys.__stderr__), transient=True, refresh_per_second=4)
        task = progress.add_task(label, total=total, completed=done)
        with progress:
            yield lambda: progress.advance(task)


def _claim_terminal(stack: ExitStack) -> bool:
    try:
        terminal = os.open(os.ttyname(2), os.O_WRONLY | os.O_NOCTTY)
        stack.callback(os.close, terminal)
        fcntl.flock(terminal, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
