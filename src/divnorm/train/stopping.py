"""Stopping between two steps when a signal asks for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(Exception):
    """The run saved its state and stopped. Starting it again resumes it."""


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """The handler only sets a flag: a signal can come twice, or in the middle of a save."""
    requested = threading.Event()
    before = {kind: signal.signal(kind, lambda *_: requested.set()) for kind in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield requested
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
