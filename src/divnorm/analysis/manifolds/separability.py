"""Whether a hyperplane separates labelled points, decided only on a certificate.

With q_i = y_i (x_i, 1), exactly one of two things exists (Gordan's theorem): a w with q_i·w > 0 for all i,
or weights λ ≥ 0, not all zero, with Σ_i λ_i q_i = 0. The solvers propose both; `_verdict` checks them.
"""

import contextlib

import numpy as np
import scipy

from divnorm.analysis.manifolds.errors import SolverError

NEWTON_STEPS = 60
# Points that could be separated only by a smaller margin than this, in units of their spread, are not.
MIN_MARGIN = 1e-10


def is_separable(points: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether some w and β give y_i (w·x_i + β) > 0 for all ``points`` x_i and ``labels`` y_i = ±1.

    >>> square = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    >>> is_separable(square, np.array([1, 1, -1, -1])), is_separable(square, np.array([1, -1, -1, 1]))
    (True, False)
    """
    signed = labels[:, None] * np.column_stack([_standardised(points), np.ones(len(points))])
    for method in (_by_squared_hinge, _by_convex_hull):
        with contextlib.suppress(RuntimeError, np.linalg.LinAlgError):
            verdict = method(signed)
            if verdict is not None:
                return verdict
    raise SolverError(
        f"no solver could prove or rule out that {len(points)} points in {points.shape[1]} dimensions are separable"
    )


def _standardised(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 0, spread, 1)


def _verdict(signed: np.ndarray, normal: np.ndarray, weights: np.ndarray) -> bool | None:
    """Return True if ``normal`` separates, False if ``weights`` rule that out, and otherwise None."""
    if np.min(signed @ normal) > 1e-13 * np.linalg.norm(normal):
        return True
    if weights.min() >= 0 and np.linalg.norm(weights @ signed) < MIN_MARGIN * weights.sum():
        return False
    return None


def _by_squared_hinge(signed: np.ndarray) -> bool | None:
    """Take Newton steps on Σ_i max(0, 1 − q_i·w)². At a positive minimum the shortfalls are the weights."""
    normal = np.zeros(signed.shape[1])
    shortfalls = np.ones(len(signed))
    for _ in range(NEWTON_STEPS):
        short = shortfalls > 0
        step = _least_squares(signed[short], shortfalls[short])
        normal += _step_length(shortfalls, signed @ step) * step
        shortfalls = 1 - signed @ normal
        verdict = _verdict(signed, normal, shortfalls.clip(min=0))
        if verdict is not None:
            return verdict
    return None


def _least_squares(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    hessian = matrix.T @ matrix
    # The ridge covers the case of fewer rows than columns; later steps make up for its bias.
    hessian[np.diag_indices_from(hessian)] += 1e-13 * hessian.trace()
    factor = scipy.linalg.cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, target @ matrix, check_finite=False)


def _step_length(shortfalls: np.ndarray, gains: np.ndarray) -> float:
    """Minimise Σ_i max(0, shortfall_i − length · gain_i)², one quadratic piece after another."""
    length = 1.0
    for _ in range(20):
        short = shortfalls > length * gains
        curvature = gains[short] @ gains[short]
        if curvature == 0:
            break
        previous, length = length, float(gains[short] @ shortfalls[short] / curvature)
        if length == previous:
            break
    return length


def _by_convex_hull(signed: np.ndarray) -> bool | None:
    """Find the point of the hull of the q_i that is nearest to 0: slower, but sure to end."""
    matrix = np.vstack([signed.T, np.ones(len(signed))])
    target = np.append(np.zeros(signed.shape[1]), 1.0)
    weights = scipy.optimize.nnls(matrix, target, maxiter=30 * len(signed))[0]
    # The nearest point is itself a separating normal, but near 0 it is lost to rounding; its face is not.
    face = signed[weights > 0]
    return _verdict(signed, np.linalg.lstsq(face, np.ones(len(face)))[0], weights)
