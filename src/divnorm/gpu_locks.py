"""Sharing a machine's GPUs among jobs, one each."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from divnorm.locks import say_waiting

_OWN = "DIVNORM_OWN_GPU"
_held: list[BaseFileLock] = []  # until the process ends, however it does


def own_gpu(names: Sequence[str]) -> int:
    """The index of this job's GPU. Asking again, or from a process that the job started, gives the same one."""
    if os.environ.get(_OWN) not in names:
        os.environ[_OWN] = names[claim_gpu(names)]
    return names.index(os.environ[_OWN])


def claim_gpu(names: Sequence[str]) -> int:
    """The index of a GPU that no other job of this user has. Waits for one if need be."""
    folder = Path(tempfile.gettempdir(), f"divnorm-gpus-{os.getuid()}")
    folder.mkdir(exist_ok=True)
    attempts = count()
    while True:
        for index, name in enumerate(names):
            lock = FileLock(folder / f"{name}.lock")
            with suppress(Timeout):
                lock.acquire(blocking=False)
                _held.append(lock)
                return index
        if next(attempts) == 0:
            say_waiting("using the GPU" if len(names) == 1 else f"using a GPU: all {len(names)} are taken")
        time.sleep(1)
