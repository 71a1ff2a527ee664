"""Timing tasks in turns, each in a process of its own."""

import math
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from divnorm.errors import UserError

Task = Callable[[], dict[str, float] | None]  # it may return facts about its work
SHORTEST_SAMPLE = 0.2  # seconds; a quicker task is repeated
SLOW, QUICK_TURNS = 4.0, 3  # a task of fewer seconds gets this many turns in each repeat
_task: Task


@dataclass(frozen=True)
class Timing:
    median: float  # seconds
    fastest: float
    slowest: float
    peak_bytes: int  # of the GPU if it was used, else of the process
    facts: dict[str, float]


def time_in_turns(builders: Mapping[str, Callable[[], Task]], repeats: int, threads: int) -> dict[str, Timing]:
    """Turns let a change in the machine's load fall on all tasks. Processes keep their settings and memory apart."""
    with ExitStack() as stack, _inherited(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads)):
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in builders}
        for name, build in builders.items():
            processes[name].submit(callable, build)  # so that they all import torch at once

        def call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return processes[name].submit(function, *arguments).result()
            except BrokenProcessPool as error:
                raise UserError(f"The process for {name!r} died, probably for lack of memory.") from error

        prepared = {name: call(name, _prepare, build) for name, build in builders.items()}
        samples: dict[str, list[float]] = {name: [] for name in builders}
        for turn in range(repeats * QUICK_TURNS):
            for name, (seconds, _) in prepared.items():
                if seconds < SLOW or turn % QUICK_TURNS == 0:
                    samples[name].append(call(name, _sample, math.ceil(SHORTEST_SAMPLE / seconds)))
        return {
            name: Timing(statistics.median(times), min(times), max(times), call(name, _peak_bytes), prepared[name][1])
            for name, times in samples.items()
        }


@contextmanager
def _inherited(**variables: str) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _prepare(build: Callable[[], Task]) -> tuple[float, dict[str, float]]:
    """Warm up. Returns the time of a call, and the task's facts."""
    global _task
    _task = build()
    facts = _task() or {}
    return _sample(1), facts


def _sample(calls: int) -> float:
    return seconds_of(_task, calls)


def seconds_of(task: Task, calls: int) -> float:
    """The mean time of a call, in this process."""
    gpu = _gpu()
    wait = gpu.synchronize if gpu else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        task()
    wait()
    return (time.perf_counter() - start) / calls


def _peak_bytes() -> int:
    if gpu := _gpu():
        return int(gpu.max_memory_allocated())
    if sys.platform == "linux":  # where getrusage would count the parent's memory too
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS


def _gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None
