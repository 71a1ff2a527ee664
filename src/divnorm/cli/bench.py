"""`divnorm bench`: running the chosen benchmarks, and saying on what."""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from rich.console import Console

from divnorm import hardware
from divnorm.bench import loader, manifolds
from divnorm.bench.result import BenchmarkResult
from divnorm.bench.tasks import Machine
from divnorm.bench.timing import QUICK_TURNS
from divnorm.bench.training import TrainingBenchmarks
from divnorm.spec.fields import PaperPart


def show(
    console: Console,
    chosen: Sequence[str],
    networks: Sequence[PaperPart],
    widths: Sequence[float],
    *,
    batch_size: int | None,
    device: str,
    threads: int | None,
    repeats: int,
    activations: Path | None,
    as_json: bool,
    direct: bool = True,
) -> None:
    if activations:
        manifolds.read_activations(activations)  # a wrong file is named now, not after ten minutes
    threads = threads or torch.get_num_threads()
    where = hardware.set_up(device, threads)
    precision, facts = hardware.choose_precision("auto", where), hardware.describe(where)
    versions = {name: version(name) for name in ("divnorm", "torch", "numba", "numpy", "scipy")}

    def results() -> Iterator[BenchmarkResult]:
        for network in networks:
            # The direct form needs many gigabytes for 128 photographs.
            size = batch_size or (32 if network == "imagenet" and where.type == "cpu" else 128)
            bench = TrainingBenchmarks(
                Machine(where.type, threads), precision, repeats, network, size, tuple(widths), direct
            )
            for run in (bench.layer, bench.variants, bench.steps, bench.epoch, bench.counts):
                yield from run() if run.__name__ in chosen else ()
        if "loader" in chosen:
            yield from loader.results(repeats, batch_size or 128)
        if "manifolds" in chosen:
            yield from manifolds.results(repeats, activations)

    if as_json:
        found = [result.as_json() for result in results()]
        print(json.dumps({"hardware": facts, "versions": versions, "repeats": repeats, "benchmarks": found}, indent=1))
        return
    console.print(f"{facts['name']}, threads: {threads}; {', '.join(map(' '.join, versions.items()))}")
    console.print(
        f"Interleaved repeats: {repeats}, with {QUICK_TURNS} turns each for quick tasks. Ratios are of medians."
    )
    for result in results():
        result.show(console)
