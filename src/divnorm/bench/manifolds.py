"""Time the manifold analyses on one thread: their solver against one scipy.optimize.nnls call per probe, and each
whole analysis against its plain method."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy

from divnorm.analysis.manifolds.capacity import manifold_capacity, measure_manifolds
from divnorm.bench import manifold_tasks
from divnorm.bench.result import BenchmarkResult, Ratio
from divnorm.bench.timing import Task, Timing, time_in_turns
from divnorm.errors import UserError

PROBES = 200
PAPER_SHAPE = (50, 100, 5000)
# Classes, images of each, dimensions, network width. As in the paper, there are as many dimensions as images.
MEAN_FIELD_SHAPE, SIMULATION_SHAPE = (10, 40, 400, 0.5), (20, 50, 1000, 0.25)
# The two methods draw different projections, so their results agree only up to this share.
SAMPLING_ERROR = 0.15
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


def results(repeats: int, activations: Path | None) -> Iterator[BenchmarkResult]:
    yield from _solver(repeats, activations)
    yield from _whole_analyses(repeats)


def _whole_analyses(repeats: int) -> Iterator[BenchmarkResult]:
    for title, build, shape in (
        ("Mean-field measures at all ReLUs", manifold_tasks.mean_field, MEAN_FIELD_SHAPE),
        ("Simulated capacity at the first ReLU", manifold_tasks.simulation, SIMULATION_SHAPE),
    ):
        builders = {name: partial(build, *shape, plain=name == "plain") for name in ("divnorm", "plain")}
        times = time_in_turns(builders, repeats, threads=1)
        ours, baseline = times.values()
        check_agreement(ours, baseline, SAMPLING_ERROR)
        ratios = [Ratio("plain over divnorm", baseline.median / ours.median)]
        size = "{} classes of {} generated images, {} dimensions, width {}".format(*shape)
        yield BenchmarkResult(f"{title} of an untrained AlexNet, on one thread: {size}", times, ratios)


def _solver(repeats: int, activations: Path | None) -> Iterator[BenchmarkResult]:
    sources: dict[str, Source] = {f"standard normal, {' x '.join(map(str, PAPER_SHAPE))}": PAPER_SHAPE}
    if activations:
        sources[f"{activations.name}, {' x '.join(map(str, read_activations(activations).shape))}"] = activations
    for name, source in sources.items():
        builders = {
            "batched": partial(analysis, source, batched=True),
            "one nnls call per probe": partial(analysis, source, batched=False),
        }
        if not isinstance(source, Path):
            builders["batched, 10 x features"] = partial(analysis, (*source[:2], 10 * source[2]), batched=True)
        times = time_in_turns(builders, repeats, threads=1)
        ours, baseline, *wider = times.values()
        check_agreement(ours, baseline)
        ratios = [Ratio("nnls over batched", baseline.median / ours.median)]
        ratios += [Ratio("at 10 times the features", each.median / ours.median) for each in wider]
        yield BenchmarkResult(f"Manifold capacity on one thread: {name}, {PROBES} probes", times, ratios)


def check_agreement(ours: Timing, baseline: Timing, share: float = 1e-6) -> None:
    for name, value in baseline.facts.items():
        if not abs(ours.facts[name] - value) <= share * max(value, 1e-6):
            raise UserError(
                f"The two solvers differ in {name}, {ours.facts[name]} and {value}, so their times cannot be compared."
            )


def read_activations(path: Path) -> np.ndarray:
    try:
        activations = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    if not isinstance(activations, np.ndarray) or activations.ndim != 3:
        raise UserError(f"{path} must hold one array of shape (classes, images, features).")
    return activations
