"""Whether a hyperplane separates labelled points, decided only on a certificate.

With q_i = y_i (x_i, 1), exactly one of two things exists (Gordan's theorem): a w with q_i·w > 0 for all i,
or weights λ ≥ 0, not all zero, with Σ_i λ_i q_i = 0. The solvers propose both; `_verdict` checks them.
"""

import contextlib
from collections.abc import Callable

import numpy as np
import scipy

from divnorm.analysis.manifolds.errors import SolverError

NEWTON_STEPS = 100
# A Hessian in float32 gets this many steps, of which this many may leave the same points short.
ROUGH_STEPS, ROUGH_REPEATS = 40, 6
# Points that could be separated only by a smaller margin than this, in units of their spread, are not.
MIN_MARGIN = 1e-10


def is_separable(points: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether some w and β give y_i (w·x_i + β) > 0 for all ``points`` x_i and ``labels`` y_i = ±1.

    >>> square = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    >>> is_separable(square, np.array([1, 1, -1, -1])), is_separable(square, np.array([1, -1, -1, 1]))
    (True, False)
    """
    signed = signed_points(points, labels)
    for method in (_by_squared_hinge, _by_convex_hull):
        with contextlib.suppress(RuntimeError, np.linalg.LinAlgError):
            verdict = method(signed)
            if verdict is not None:
                return verdict
    raise SolverError(
        f"no solver could prove or rule out that {len(points)} points in {points.shape[1]} dimensions are separable"
    )


def signed_points(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the q_i of the centred points. All features get one scale, or those of mere rounding would grow."""
    signed = np.ones((len(points), points.shape[1] + 1))
    centred = np.subtract(points, points.mean(axis=0, dtype=np.float64), out=signed[:, :-1])
    spread = np.sqrt(np.vecdot(centred, centred).mean() / points.shape[1])
    centred *= labels[:, None] / (spread or 1)
    signed[:, -1] = labels
    return signed


def _verdict(signed: np.ndarray, normal: np.ndarray, weights: np.ndarray) -> bool | None:
    """Return True if ``normal`` separates, False if ``weights`` rule that out, and otherwise None."""
    if np.min(signed @ normal) > 1e-13 * np.linalg.norm(normal):
        return True
    if weights.min() >= 0 and np.linalg.norm(weights @ signed) < MIN_MARGIN * weights.sum():
        return False
    return None


def _by_squared_hinge(signed: np.ndarray) -> bool | None:
    return newton_verdict(signed, _Hessian(signed).solve)


def newton_verdict(signed: np.ndarray, solve: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> bool | None:
    """Take Newton steps on Σ_i max(0, 1 − q_i·w)². At a positive minimum the shortfalls are the weights.

    ``solve`` takes a mask of the points that fall short, and divides a gradient by their Hessian.
    """
    normal = np.zeros(signed.shape[1])
    shortfalls = np.ones(len(signed))
    for _ in range(NEWTON_STEPS):
        step = solve(shortfalls > 0, shortfalls.clip(min=0) @ signed)
        normal += _step_length(shortfalls, signed @ step) * step
        shortfalls = 1 - signed @ normal
        verdict = _verdict(signed, normal, shortfalls.clip(min=0))
        if verdict is not None:
            return verdict
    return None


class _Hessian:
    """Σ q_i q_iᵀ over the points that fall short. Few of them change in a step, so the sum is only corrected.

    It only proposes steps, so it starts in float32, and changes to float64 if that fails or stops making progress.
    """

    def __init__(self, signed: np.ndarray) -> None:
        self._exact = signed
        self._start(signed.astype(np.float32), np.ones(len(signed), bool))
        self._steps = self._repeats = 0

    def solve(self, short: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        is_repeat = self._steps > 0 and np.array_equal(short, self._summed)
        self._steps, self._repeats = self._steps + 1, self._repeats + is_repeat
        is_rough = self._signed is not self._exact
        gives_up = self._steps > ROUGH_STEPS or self._repeats > ROUGH_REPEATS
        if (is_rough and gives_up) or not (is_repeat or self._factorise(short)):
            self._start(self._exact, short)
            if not self._factorise(short):
                raise np.linalg.LinAlgError("the Hessian is not positive definite")
        return scipy.linalg.cho_solve((self._factor, True), gradient.astype(self._factor.dtype), check_finite=False)

    def _start(self, signed: np.ndarray, short: np.ndarray) -> None:
        self._signed, self._summed = signed, short
        self._syrk = scipy.linalg.get_blas_funcs("syrk", [signed])
        self._lower = self._syrk(1.0, (signed if short.all() else signed[short]).T, lower=True)
        # The ridge covers rounding and the case of fewer rows than columns; later steps make up for its bias.
        diagonal = self._lower.diagonal()
        np.fill_diagonal(self._lower, diagonal * (1 + 8 * np.finfo(signed.dtype).eps) + 1e-13 * diagonal.sum())
        self._factor = np.empty_like(self._lower)

    def _factorise(self, short: np.ndarray) -> bool:
        for sign, rows in ((1.0, short & ~self._summed), (-1.0, self._summed & ~short)):
            if rows.any():
                self._lower = self._syrk(sign, self._signed[rows].T, 1.0, self._lower, lower=True, overwrite_c=True)
        self._summed = short
        self._factor[:] = self._lower
        cholesky = scipy.linalg.get_lapack_funcs("potrf", [self._factor])
        self._factor, failed = cholesky(self._factor, lower=True, clean=False, overwrite_a=True)
        return not failed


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
