"""Mean-field capacity of a set of manifolds, such as the classes in one layer of a network."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.typing import ArrayLike

from divnorm.analysis.manifolds.errors import NotMeasurableError
from divnorm.analysis.manifolds.geometry import Solver, measure_offsets
from divnorm.analysis.manifolds.inputs import (
    as_manifolds,
    check_alive,
    check_count,
    check_margin,
    rounding_level,
    warn_if_transposed,
)
from divnorm.analysis.manifolds.low_rank import mean_absolute_cosine, shared_subspace, without
from divnorm.analysis.manifolds.solver import solve_batch


@dataclass(frozen=True, eq=False)
class ManifoldCapacity:
    """The mean-field measures of P manifolds.

    Attributes:
        capacity: the harmonic mean of ``capacities``, in manifolds per feature.
        radius: the mean of ``radii``.
        dimension: the mean of ``dimensions``.
        correlation: the mean absolute cosine between centres, before anything is removed.
        residual_correlation: the same, after the shared directions are removed.
        rank: the number K of shared directions removed.
        stability: the smallest share of its length that a centre kept through the removal.
        search_cut_short: whether, at the next rank above K that was tried, every attempt collapsed a centre or
            failed to converge. A higher rank might then have left the centres less correlated.
        capacities, radii, dimensions: (P,), in the order of the manifolds.
    """

    capacity: float
    radius: float
    dimension: float
    correlation: float
    residual_correlation: float
    rank: int
    stability: float
    search_cut_short: bool
    capacities: np.ndarray = field(repr=False)
    radii: np.ndarray = field(repr=False)
    dimensions: np.ndarray = field(repr=False)


def manifold_capacity(
    manifolds: Iterable[ArrayLike],
    *,
    kappa: float = 0.0,
    n_probes: int = 200,
    rank: int | None = None,
    seed: int = 0,
) -> ManifoldCapacity:
    """Measure a set of manifolds (Cohen, Chung, Lee and Sompolinsky, Nat. Commun. 11, 746, 2020).

    Let μ be the mean of all points, c_p the centre of manifold p, and Π the projection that removes the
    directions shared by the centres. Each manifold goes to `manifold_geometry` with fresh probes and offsets

        o_j = Π(x_pj − c_p) / ‖Π(c_p − μ)‖,

    written in min(M, N) coordinates. The capacity of the set is α = P / Σ_p (1/α_p).

    Args:
        manifolds: P arrays (M, N) of points by features; M may vary. All N features are used.
            The original program takes (N, M), so M > N gives a `TransposedWarning`.
        kappa: the margin κ ≥ 0, in lengths of each manifold's centre.
        n_probes: Gaussian probes per manifold.
        rank: how many shared directions to remove, possibly 0. None searches for the best number.
        seed: fixes the probes and the starts of the search.

    Raises:
        NotMeasurableError: for a dead layer, coinciding centres, or a fixed rank with no stable solution.
        ValueError: for malformed input, including NaN.
        SolverError: if an anchor point cannot be found.

    Clouds of M points with no structure are as hard to separate as their points, so α ≈ 2/M:

    >>> clouds = np.random.default_rng(0).standard_normal((12, 20, 1000))
    >>> result = manifold_capacity(clouds, rank=0)
    >>> round(result.capacity, 2), result.capacities.shape
    (0.1, (12,))
    """
    check_margin(kappa)
    check_count(n_probes, "n_probes")
    check_count(seed, "seed", minimum=0)
    if rank is not None:
        check_count(rank, "rank", minimum=0)
    clouds = as_manifolds(manifolds)
    warn_if_transposed(clouds)
    return measure_manifolds(clouds, solve_batch, kappa=kappa, n_probes=n_probes, rank=rank, seed=seed)


def measure_manifolds(
    clouds: Iterable[np.ndarray], solve: Solver, *, kappa: float, n_probes: int, rank: int | None, seed: int
) -> ManifoldCapacity:
    """Do the work of `manifold_capacity` with checked input and a choice of least-squares solver."""
    clouds = list(clouds)
    means, centres = _centres(clouds)
    shared = shared_subspace(centres, rank=rank, seed=seed)
    lengths = np.linalg.norm(without(centres, shared.basis), axis=1)
    rng = np.random.default_rng(seed)
    each = []
    for points, mean, length in zip(clouds, means, lengths, strict=True):
        offsets = _own_frame(points - mean, shared.basis) / length
        probes = rng.standard_normal((n_probes, offsets.shape[1] + 1))
        each.append(measure_offsets(offsets, probes, kappa, solve))
    capacities, radii, dimensions = np.array([(one.capacity, one.radius, one.dimension) for one in each]).T
    return ManifoldCapacity(
        capacity=float(1 / np.mean(1 / capacities)),
        radius=float(radii.mean()),
        dimension=float(dimensions.mean()),
        correlation=mean_absolute_cosine(centres - centres.mean(axis=0)),
        residual_correlation=shared.residual_correlation,
        rank=shared.basis.shape[1],
        stability=shared.stability,
        search_cut_short=shared.search_cut_short,
        capacities=capacities,
        radii=radii,
        dimensions=dimensions,
    )


def _centres(clouds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres as they are, and as seen from the mean of all points."""
    rounding = rounding_level(clouds)
    check_alive(clouds, rounding)
    means = np.stack([points.mean(axis=0, dtype=np.float64) for points in clouds])
    centres = means - np.average(means, axis=0, weights=[len(points) for points in clouds])
    _check_distinct(centres, rounding)
    return means, centres


def _check_distinct(centres: np.ndarray, rounding: float) -> None:
    coincide = np.flatnonzero(scipy.spatial.distance.pdist(centres, "chebyshev") <= rounding)
    if coincide.size:
        first, second = np.transpose(np.triu_indices(len(centres), 1))[coincide[0]]
        raise NotMeasurableError(
            f"the centres of manifolds {first} and {second} coincide, so no hyperplane separates them"
        )
    for vectors in (centres, centres - centres.mean(axis=0)):
        central = np.flatnonzero(np.abs(vectors).max(axis=1) <= rounding)
        if central.size:
            raise NotMeasurableError(
                f"the centre of manifold {central[0]} coincides with the overall mean, "
                "so it has no length in which to measure a radius"
            )


def _own_frame(offsets: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove the shared directions and write the offsets in min(M, N) coordinates."""
    if offsets.shape[1] <= len(offsets):
        return without(offsets, basis)
    shared = offsets @ basis
    variances, modes = np.linalg.eigh(offsets @ offsets.T - shared @ shared.T)
    variances[variances < 1e-14 * variances[-1]] = 0
    # Of all square roots only the symmetric one is unique, so a seed gives the same result on rotated data.
    return (modes * np.sqrt(variances.clip(min=0))) @ modes.T
