"""Compiling the CPU's kernels, and running them on as many threads as torch has."""

import threading
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from divnorm.nn.fused.cpu_vectors import OPTIONS

prange: Any = numba.prange
_one_at_a_time = threading.Lock()  # not all of Numba's thread pools can be entered twice


def compiled(function: Any, *, parallel: bool = False) -> Any:
    """Cached on disk. Numba would miss a change to a helper in another file, so the name carries their checksum."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("cpu*.py")))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    return numba.njit(function, cache=True, parallel=parallel, **OPTIONS)


in_parallel = partial(compiled, parallel=True)


def launch(kernel: Any, in_parts: Any, count: int, *arguments: Any) -> None:
    """`kernel(0, count, ...)`. With several threads `in_parts(edges, ...)`, which calls it between each two edges."""
    threads = torch.get_num_threads()
    if threads == 1:  # and no thread pool is started, so this is safe after a fork
        kernel(0, count, *arguments)
        return
    with _one_at_a_time:
        before = numba.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        in_parts(np.arange(threads + 1) * count // threads, *arguments)
        numba.set_num_threads(before)
    if torch.get_num_threads() != threads:  # Numba's start sets the count in the OpenMP that it shares with torch
        torch.set_num_threads(threads)


def flat(dense: Tensor) -> np.ndarray:
    """Its memory. NumPy has no bfloat16, so that comes as its bits."""
    memory = dense.detach().as_strided((dense.numel(),), (1,))
    return (memory.view(torch.int16) if memory.dtype == torch.bfloat16 else memory).numpy()
