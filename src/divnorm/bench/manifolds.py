"""Time manifold capacity against the same analysis with one scipy.optimize.nnls call per probe.

Set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1 for figures that compare between machines.
"""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scipy

from divnorm.analysis.manifolds.capacity import ManifoldCapacity, manifold_capacity, measure_manifolds

PROBES = 200
WIDENING = 10


@dataclass(frozen=True)
class Timing:
    """Median seconds on the clock and on the CPU, and what the analysis returned."""

    wall: float
    cpu: float
    result: ManifoldCapacity


def solve_one_by_one(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The baseline's solver. It is spared the optimality check, and the copy of the matrix in each call."""
    matrix = np.ascontiguousarray(points.T)
    return np.stack([scipy.optimize.nnls(matrix, target)[0] for target in targets])


def batched(manifolds: np.ndarray) -> ManifoldCapacity:
    """The analysis as users get it."""
    return manifold_capacity(manifolds, kappa=0.0, n_probes=PROBES, rank=None, seed=0)


def per_probe(manifolds: np.ndarray) -> ManifoldCapacity:
    """The same analysis, on the same probes, with only the solver exchanged."""
    return measure_manifolds(manifolds, solve_one_by_one, kappa=0.0, n_probes=PROBES, rank=None, seed=0)


def time_in_turns(tasks: Sequence[Callable[[], ManifoldCapacity]], repeats: int) -> list[Timing]:
    """Let the tasks take turns, so that a change in the machine's load falls on all of them."""
    rounds = [[_time_once(task) for task in tasks] for _ in range(repeats)]
    return [
        Timing(
            wall=statistics.median(run.wall for run in runs),
            cpu=statistics.median(run.cpu for run in runs),
            result=runs[0].result,
        )
        for runs in zip(*rounds, strict=True)
    ]


def _time_once(task: Callable[[], ManifoldCapacity]) -> Timing:
    wall, cpu = time.perf_counter(), time.process_time()
    result = task()
    return Timing(time.perf_counter() - wall, time.process_time() - cpu, result)


def compare(name: str, manifolds: np.ndarray, repeats: int, *, wider: np.ndarray | None = None) -> None:
    """Print the times of both solvers on ``manifolds``, and of the batched one on ``wider``."""
    tasks = [partial(batched, manifolds), partial(per_probe, manifolds)]
    if wider is not None:
        tasks.append(partial(batched, wider))
    ours, baseline, *others = time_in_turns(tasks, repeats)
    difference = _largest_difference(ours.result, baseline.result)
    if not difference < 1e-6:
        raise SystemExit(f"The two solvers differ by {difference:.1e} on {name}, so their times mean nothing.")
    print(f"\n{name}, {' x '.join(map(str, manifolds.shape))}, {manifolds.dtype}, {PROBES} probes")
    print(f"  {'':<24}{'wall s':>9}{'CPU s':>9}{'wall ratio':>12}{'CPU ratio':>12}")
    _print_row("batched", ours, ours)
    _print_row("one nnls call per probe", baseline, ours)
    for wide in others:
        _print_row(f"batched, {WIDENING} x features", wide, ours)
    print(f"  capacity {ours.result.capacity:.4f}, rank {ours.result.rank}; solvers agree to {difference:.0e}")


def _largest_difference(first: ManifoldCapacity, second: ManifoldCapacity) -> float:
    ours, theirs = (np.stack([one.capacities, one.radii, one.dimensions]) for one in (first, second))
    return float(np.max(np.abs(ours - theirs) / np.maximum(theirs, 1e-6)))


def _print_row(label: str, timing: Timing, unit: Timing) -> None:
    ratios = f"{timing.wall / unit.wall:>12.1f}{timing.cpu / unit.cpu:>12.1f}"
    print(f"  {label:<24}{timing.wall:>9.2f}{timing.cpu:>9.2f}{ratios}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m divnorm.bench.manifolds", description=__doc__)
    parser.add_argument("--activations", type=Path, help="also time this .npy file of shape (P, M, N)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each analysis (default: 3)")
    parser.add_argument(
        "--shape",
        type=int,
        nargs=3,
        default=(50, 100, 5000),
        metavar=("P", "M", "N"),
        help="manifolds, points and features of the standard normal data (default: 50 100 5000)",
    )
    return parser


def _read_activations(path: Path, parser: argparse.ArgumentParser) -> np.ndarray:
    try:
        activations = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        parser.error(f"cannot read {path}: {error}")
    if not isinstance(activations, np.ndarray) or activations.ndim != 3:
        parser.error(f"{path} must hold one array of shape (P, M, N)")
    return activations


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the benchmark and print its tables."""
    parser = _parser()
    options = parser.parse_args(arguments)
    count, size, width = options.shape
    if min(options.repeats, count - 1, size, width) < 1:
        parser.error("--repeats, M and N must be at least 1, and P at least 2")
    real = _read_activations(options.activations, parser) if options.activations else None
    threads = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or "not limited"
    print(f"{platform.machine()}, threads: {threads}, NumPy {np.__version__}, SciPy {scipy.__version__}")
    print(f"Medians of {options.repeats} interleaved runs; ratios are to the first row.")
    rng = np.random.default_rng(0)
    batched(rng.standard_normal((4, 3, 10)))  # SciPy loads its modules on first use
    normal, wider = (rng.standard_normal((count, size, n), dtype=np.float32) for n in (width, WIDENING * width))
    compare("Standard normal", normal, options.repeats, wider=wider)
    if real is not None:
        compare(options.activations.name, real, options.repeats)


if __name__ == "__main__":
    main()
