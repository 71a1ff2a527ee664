"""Capacity, radius and dimension of one manifold, from its anchor points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.manifolds.inputs import as_matrix, check_margin
from divnorm.analysis.manifolds.solver import solve_batch

Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ManifoldGeometry:
    """The mean-field measures of one manifold.

    Attributes:
        capacity: α, how many manifolds of this shape can be separated per feature.
        radius: R_M, the spread of the anchor points, in lengths of the centre.
        dimension: D_M, the number of directions that the anchor points explore.
    """

    capacity: float
    radius: float
    dimension: float


def manifold_geometry(offsets: ArrayLike, probes: ArrayLike, *, kappa: float = 0.0) -> ManifoldGeometry:
    """Measure one manifold with the given probes (Chung, Lee and Sompolinsky, Phys. Rev. X 8, 031003, 2018).

    The points are s_j = (o_j, 1). For a probe t, let v be the nearest vector with s_j·v ≤ −κ for all j. The
    anchor a is the point of the manifold's convex hull in the direction of t − v, or, if v = t, the point
    with the largest s_j·t. With ⟨·⟩ the mean over probes and ã, t̃ the first D coordinates,

        1/α = ⟨max(t·a + κ, 0)² / ‖a‖²⟩,     R_M² = ⟨‖ã − ⟨ã⟩‖²⟩,     D_M = D ⟨cos(t̃, ã)⟩².

    Args:
        offsets: (M, D), the points o_j relative to the centre, in lengths of the centre. Used as they are.
        probes: (n, D + 1), standard normal. The last coordinate lies along the centre.
        kappa: the margin κ ≥ 0, in lengths of the centre.

    Raises:
        ValueError: for malformed input, or so few probes that none of them constrains the manifold.
        SolverError: if an anchor point cannot be found.

    A segment that reaches one centre length to each side has capacity 1:

    >>> probes = np.random.default_rng(0).standard_normal((5000, 2))
    >>> segment = manifold_geometry([[-1.0], [1.0]], probes)
    >>> round(segment.capacity, 1), round(segment.dimension, 1)
    (1.0, 1.0)
    """
    check_margin(kappa)
    offsets = as_matrix(offsets, "offsets").astype(np.float64)
    probes = as_matrix(probes, "probes").astype(np.float64)
    if probes.shape[1] != offsets.shape[1] + 1:
        raise ValueError(f"offsets (M, D) need probes (n, D + 1), but got {offsets.shape} and {probes.shape}")
    if not probes[:, :-1].any(axis=1).all():
        raise ValueError("probes must be standard normal, but one is zero in its first D coordinates")
    return measure_offsets(offsets, probes, kappa, solve_batch)


def measure_offsets(offsets: np.ndarray, probes: np.ndarray, kappa: float, solve: Solver) -> ManifoldGeometry:
    """Do the work of `manifold_geometry` on checked input, with a choice of least-squares solver."""
    points = np.column_stack([offsets, np.ones(len(offsets))])
    anchors = _anchors(points, probes, kappa, solve)
    return ManifoldGeometry(
        capacity=_capacity(anchors, probes, kappa),
        radius=float(np.sqrt(anchors[:, :-1].var(axis=0).sum())),
        dimension=_dimension(anchors[:, :-1], probes[:, :-1]),
    )


def _anchors(points: np.ndarray, probes: np.ndarray, kappa: float, solve: Solver) -> np.ndarray:
    # Every point ends in 1, so the margin is a shift of the probe along the last axis.
    targets = probes.copy()
    targets[:, -1] += kappa
    pulls = solve(points, targets) @ points  # t − v, whose last coordinate is the sum of the weights
    free = np.linalg.norm(pulls, axis=1) < 1e-8
    pulls[free] = points[np.argmax(probes[free] @ points.T, axis=1)]
    return pulls / pulls[:, -1:]


def _capacity(anchors: np.ndarray, probes: np.ndarray, kappa: float) -> float:
    inverse = np.mean(np.maximum(np.vecdot(probes, anchors) + kappa, 0) ** 2 / np.vecdot(anchors, anchors))
    if inverse == 0:
        raise ValueError(f"none of the {len(probes)} probes constrains the manifold: use more probes")
    return float(1 / inverse)


def _dimension(anchors: np.ndarray, probes: np.ndarray) -> float:
    # The small constant gives a manifold that is a single point dimension 0.
    lengths = np.linalg.norm(probes, axis=1) * np.sqrt(np.vecdot(anchors, anchors) + 1e-12)
    return float(anchors.shape[1] * np.mean(np.vecdot(probes, anchors) / lengths) ** 2)
