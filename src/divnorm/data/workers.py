"""Preparing batches ahead, in processes that only their parent can stop.

Slurm warns every process of a job, and a worker that died of it would stop the run before it has saved. But a worker
cannot ignore SIGTERM: at exit Python ends its children with that signal, and waits for them.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from torch.utils.data import DataLoader, Dataset

Batch = TypeVar("Batch")
_STOPS = {signal.SIGTERM, signal.SIGINT}


def ahead(batches: Dataset[Batch], workers: int, *, pinned: bool) -> Iterator[Batch]:
    loader = DataLoader(
        batches,
        batch_size=None,
        num_workers=workers,
        pin_memory=pinned,
        multiprocessing_context="fork",  # so that the workers share the memory maps
        worker_init_fn=partial(_listen_to, os.getpid()),
    )
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # the workers inherit this from their first instant
    try:
        return iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _listen_to(parent: int, _worker: int) -> None:
    if sys.platform == "linux":  # macOS cannot tell who sent a signal, and has no CUDA for workers to feed

        def wait() -> None:
            while signal.sigwaitinfo(_STOPS).si_pid != parent:
                pass
            os._exit(0)

        threading.Thread(target=wait, daemon=True).start()
