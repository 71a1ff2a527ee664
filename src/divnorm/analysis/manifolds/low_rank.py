"""Finding the few directions that make the centres of the manifolds correlated.

The theory assumes uncorrelated centres, so Cohen, Chung, Lee and Sompolinsky (Nat. Commun. 11, 746, 2020)
first project out a shared subspace. For the centres z_p it is the span of the V that minimises

    J(V) = ½ Σ_pq cos²(y_p, y_q),     y_p = z_p − V Vᵀ z_p.

J can also be lowered by swallowing one centre whole, which blows up that manifold's radius. J has no minimum
there: the descent keeps shortening the centre, and never converges. So only a true minimum is accepted. The
true minima of real networks shorten some centres tenfold, and rejecting them would overstate capacity.

A minimum can still lie very near such a point. Radii go as 1/‖y_p‖, so a centre has *collapsed* if the removal
left it under 1/P of the median length: its radius would then outweigh all the others in their mean.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from divnorm.analysis.manifolds.errors import NotMeasurableError

# A centre that keeps this share of its length was short before the removal, and has not collapsed.
MIN_SHARE_OF_OWN_LENGTH = 0.1
# Takes the place of 1/P for many manifolds, where the mean would hide one exploded radius.
MIN_SHARE_OF_MEDIAN_LENGTH = 0.01
ATTEMPTS = 11
ROUNDS = 50
ITERATIONS_PER_ROUND = 40
# Centres that span more dimensions than this get a search that skips ranks, and judges each after a short descent.
EVERY_RANK_UP_TO = 100
ITERATIONS_PER_ESTIMATE = 20
# That search ends when the best rank's neighbours are this near, as a share of it, or next to it.
RESOLUTION = 0.05


@dataclass(frozen=True)
class SharedSubspace:
    """The directions to remove.

    Attributes:
        basis: (N, K), with orthonormal columns.
        stability: the smallest share of its length that any centre keeps.
        residual_correlation: the correlation of the centres once the directions are gone.
        search_cut_short: whether every solution was rejected for the next rank that was tried.
    """

    basis: np.ndarray
    stability: float
    residual_correlation: float
    search_cut_short: bool


def mean_absolute_cosine(vectors: np.ndarray) -> float:
    """Return the mean of |cos(y_p, y_q)| over all pairs of different rows.

    >>> round(mean_absolute_cosine(np.array([[1.0, 0.0], [0.0, 2.0], [-3.0, 0.0]])), 3)
    0.333
    """
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return float(np.abs(units @ units.T)[np.triu_indices(len(units), 1)].mean())


def without(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the rows of ``vectors`` less their parts along the orthonormal columns of ``basis``."""
    return vectors - (vectors @ basis) @ basis.T


def objective(centres: np.ndarray, directions: np.ndarray) -> tuple[float, np.ndarray]:
    """Return J for the span of ``directions``, which need not be orthonormal, and its gradient."""
    loadings = centres @ directions @ np.linalg.inv(directions.T @ directions)
    residuals = centres - loadings @ directions.T
    lengths = np.sqrt(np.vecdot(residuals, residuals))[:, None]
    units = residuals / lengths
    pulls = units @ (units.T @ units)
    alignments = np.vecdot(pulls, units)[:, None]
    return float(alignments.sum() / 2), (alignments * units - pulls).T @ (2 * loadings / lengths)


def shared_subspace(centres: np.ndarray, *, rank: int | None, seed: int) -> SharedSubspace:
    """Find the subspace of the given rank, or of the rank that leaves the centres least correlated.

    ``centres`` is (P, N), measured from the mean of all points.
    """
    span = _Span(centres)
    if rank is None:
        search = _search_ranks if len(span.variances) <= EVERY_RANK_UP_TO else _search_some_ranks
        directions, cut_short = search(span, seed)
    else:
        directions, cut_short = _fixed_rank(span, rank, seed), False
    return SharedSubspace(
        basis=span.to_features(directions),
        stability=span.stability(directions),
        residual_correlation=span.correlation(directions),
        search_cut_short=cut_short,
    )


class _Span:
    """The centres in coordinates of their own span, so that the search never touches the N features."""

    def __init__(self, centres: np.ndarray) -> None:
        mean = centres.mean(axis=0)
        centred = centres - mean
        variances, modes = np.linalg.eigh(centred @ centred.T)
        kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1]
        self.variances, self.modes = variances[kept], modes[:, kept]
        self.centres = self.modes * np.sqrt(self.variances)
        self.axes = centred.T @ (self.modes / np.sqrt(self.variances))
        # Manifolds of unequal size have two different means, and no centre may collapse onto either.
        self.guarded = np.vstack([self.centres, self.centres + mean @ self.axes])
        self.no_directions = np.zeros((len(kept), 0))
        # With one direction left every cosine is ±1, so J could not tell one subspace from another.
        self.max_rank = max(len(kept) - 2, 0)
        leading = int(np.sum(np.cumsum(self.variances) < 0.95 * self.variances.sum()))
        self.max_searched = min(max(leading, 1) + 10, self.max_rank)

    def random_directions(self, rank: int, rng: np.random.Generator) -> np.ndarray:
        # Drawn per centre, so that the start does not depend on the signs of the eigenvectors.
        return np.linalg.qr(self.modes.T @ rng.standard_normal((len(self.modes), rank))).Q

    def stability(self, directions: np.ndarray) -> float:
        kept = np.linalg.norm(without(self.guarded, directions), axis=1)
        return float(np.min(kept / np.linalg.norm(self.guarded, axis=1)))

    def clearance(self, directions: np.ndarray) -> float:
        """Return the smallest ratio of a residual to the length below which it counts as collapsed."""
        kept = np.linalg.norm(without(self.guarded, directions), axis=1)
        own = MIN_SHARE_OF_OWN_LENGTH * np.linalg.norm(self.guarded, axis=1)
        typical = max(1 / len(self.centres), MIN_SHARE_OF_MEDIAN_LENGTH) * np.median(kept)
        return float(np.min(kept / np.minimum(own, typical)))

    def correlation(self, directions: np.ndarray) -> float:
        return mean_absolute_cosine(without(self.centres, directions))

    def to_features(self, directions: np.ndarray) -> np.ndarray:
        return np.linalg.qr(self.axes @ directions).Q


def _search_ranks(span: _Span, seed: int) -> tuple[np.ndarray, bool]:
    """Return the best directions, and whether the next rank had no stable solution."""
    best, rejected = span.no_directions, set()
    curve: list[float] = []
    for rank in range(1, span.max_searched + 1):
        directions = _stable_minimum(span, rank, seed)
        if directions is None:
            rejected.add(rank)
            continue  # a higher rank often has a stable solution again, and a lower correlation
        curve.append(span.correlation(directions))
        if curve[-1] == min(curve):
            best = directions
        if len(curve) >= 5 and np.all(np.diff(curve[-4:]) > 0):
            break
    return best, best.shape[1] + 1 in rejected


def _search_some_ranks(span: _Span, seed: int) -> tuple[np.ndarray, bool]:
    """The same for many centres: one descent to a minimum, where `_search_ranks` would make a hundred."""

    def estimate(rank: int) -> float:
        principal = np.eye(len(span.variances), rank)
        directions = _improve(span.centres, _preconditioned(span.centres, principal), ITERATIONS_PER_ESTIMATE)
        _report(f"rank {rank} leaves a correlation of about {(correlation := span.correlation(directions)):.4f}")
        return correlation

    rank = best = lowest_rank(estimate, span.max_searched)
    while rank:
        _report(f"fitting rank {rank}")
        if (directions := _stable_minimum(span, rank, seed)) is not None:
            return directions, rank < best
        rank = rank * 3 // 4
    return span.no_directions, True


def _report(progress: str) -> None:
    print(f"Searching for the centres' shared directions: {progress}", file=sys.stderr, flush=True)


def _fixed_rank(span: _Span, rank: int, seed: int) -> np.ndarray:
    if rank > span.max_rank:
        raise ValueError(
            f"rank must be at most {span.max_rank} for centres that span {len(span.variances)} dimensions, "
            f"but got {rank}"
        )
    directions = _stable_minimum(span, rank, seed) if rank else span.no_directions
    if directions is None:
        raise NotMeasurableError(
            f"{ATTEMPTS} searches for a shared subspace of rank {rank} all collapsed a centre or failed to "
            "converge: use a lower rank, or rank=None"
        )
    return directions


def _stable_minimum(span: _Span, rank: int, seed: int) -> np.ndarray | None:
    """Return the first minimum of J, from random starts, that collapses no centre."""
    # A stream per rank, so that fixing the rank that a search chose reproduces its result.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(rank,)))
    for _ in range(ATTEMPTS):
        directions = _descend(span, span.random_directions(rank, rng))
        if directions is not None:
            return directions
    return None


def _descend(span: _Span, directions: np.ndarray) -> np.ndarray | None:
    """Follow J down to a minimum; return None if that collapses a centre or is not reached."""
    for _ in range(ROUNDS):
        directions = _improve(span.centres, _preconditioned(span.centres, directions), ITERATIONS_PER_ROUND)
        value, gradient = objective(span.centres, directions)
        slope, clearance = np.linalg.norm(gradient) / value, span.clearance(directions)
        # A lost cause would take the longest to converge: leave once it has settled or a centre is gone.
        if clearance < (1 if slope < 1e-2 else 0.1):
            return None
        if slope < 1e-5:
            return directions
    return None


def _preconditioned(centres: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Choose the basis of the same subspace in which J curves about equally along every column."""
    loadings = centres @ directions / np.linalg.norm(without(centres, directions), axis=1, keepdims=True)
    _, strengths, axes = np.linalg.svd(loadings, full_matrices=False)
    return directions @ axes.T * strengths


def _improve(centres: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    def flat_objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(centres, flat.reshape(start.shape))
        return value, gradient.ravel()

    options = {"maxiter": iterations, "ftol": 1e-14, "gtol": 0.0}
    fit = scipy.optimize.minimize(flat_objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.linalg.qr(fit.x.reshape(start.shape)).Q


def lowest_rank(curve: Callable[[int], float], highest: int) -> int:
    """Try 1, 2, 4, … up to ``highest``, and then halve the gaps beside the best rank.

    >>> lowest_rank(lambda rank: abs(rank - 13), 400)
    13
    """
    doubling = sorted({min(2**power, highest) for power in range(highest.bit_length() + 1)})
    values = {rank: curve(rank) for rank in doubling}
    while True:
        ranks = sorted(values)
        best = min(ranks, key=values.__getitem__)
        place = ranks.index(best)
        farther = max(ranks[max(place - 1, 0) : place + 2], key=lambda rank: abs(rank - best))
        if abs(farther - best) <= max(1, RESOLUTION * best):
            return best
        values[(best + farther) // 2] = curve((best + farther) // 2)
