"""Time manifold capacity against the same analysis with one scipy.optimize.nnls call per probe, on one thread."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import scipy
from rich.console import Console

from divnorm.analysis.manifolds.capacity import manifold_capacity, measure_manifolds
from divnorm.bench.outcome import Outcome, Ratio
from divnorm.bench.timing import Task, Timing, time_in_turns
from divnorm.errors import UserError

PROBES = 200
PAPER_SHAPE = (50, 100, 5000)
Source = Path | tuple[int, int, int]  # stored activations, or the shape of standard normal ones


def solve_one_by_one(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The baseline's solver. It is spared the optimality check, and the copy of the matrix in each call."""
    matrix = np.ascontiguousarray(points.T)
    return np.stack([scipy.optimize.nnls(matrix, target)[0] for target in targets])


def analysis(source: Source, *, batched: bool) -> Task:
    """As users get it, or with only the solver exchanged."""
    rng = np.random.default_rng(0)
    manifolds = read_activations(source) if isinstance(source, Path) else rng.standard_normal(source, np.float32)
    measure = manifold_capacity if batched else partial(measure_manifolds, solve=solve_one_by_one)

    def task() -> dict[str, float]:
        result = measure(manifolds, kappa=0.0, n_probes=PROBES, rank=None, seed=0)
        return {name: getattr(result, name) for name in ("capacity", "radius", "dimension")}

    return task


def outcomes(repeats: int, activations: Path | None, shape: tuple[int, int, int] = PAPER_SHAPE) -> Iterator[Outcome]:
    sources: dict[str, Source] = {f"standard normal, {' x '.join(map(str, shape))}": shape}
    if activations:
        sources[f"{activations.name}, {' x '.join(map(str, read_activations(activations).shape))}"] = activations
    for name, source in sources.items():
        builders = {
            "batched": partial(analysis, source, batched=True),
            "one nnls call per probe": partial(analysis, source, batched=False),
        }
        if source == shape:
            builders["batched, 10 x features"] = partial(analysis, (*shape[:2], 10 * shape[2]), batched=True)
        times = time_in_turns(builders, repeats, threads=1)
        ours, baseline, *wider = times.values()
        check_agreement(ours, baseline)
        ratios = [Ratio("nnls over batched", baseline.median / ours.median, at_least=6 if wider else None)]
        ratios += [Ratio("at 10 times the features", each.median / ours.median, at_most=10) for each in wider]
        yield Outcome(f"Manifold capacity on one thread: {name}, {PROBES} probes", times, ratios)


def check_agreement(ours: Timing, baseline: Timing) -> None:
    for name, value in baseline.facts.items():
        if not abs(ours.facts[name] - value) <= 1e-6 * max(value, 1e-6):
            raise UserError(f"The two solvers differ in {name}, {ours.facts[name]} and {value}: no time is of use.")


def read_activations(path: Path) -> np.ndarray:
    try:
        activations = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    if not isinstance(activations, np.ndarray) or activations.ndim != 3:
        raise UserError(f"{path} must hold one array of shape (P, M, N)")
    return activations


def main(arguments: Sequence[str] | None = None) -> None:
    """`divnorm bench manifolds`, with a choice of shape."""
    parser = argparse.ArgumentParser(prog="python -m divnorm.bench.manifolds", description=__doc__)
    parser.add_argument("--activations", type=Path, help="also time this .npy file of shape (P, M, N)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each analysis (default: 3)")
    parser.add_argument("--shape", type=int, nargs=3, default=PAPER_SHAPE, metavar=("P", "M", "N"))
    options = parser.parse_args(arguments)
    count, size, width = options.shape
    if min(options.repeats, count - 1, size, width) < 1:
        parser.error("--repeats, M and N must be at least 1, and P at least 2")
    try:
        for outcome in outcomes(options.repeats, options.activations, (count, size, width)):
            outcome.show(Console(markup=False, highlight=False, soft_wrap=True))
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
