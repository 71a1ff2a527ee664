"""Non-negative least squares for many targets that share one matrix.

Each row t of ``targets`` asks for the weights λ ≥ 0 that minimise ‖Σ_j λ_j s_j − t‖², where the s_j are the
rows of ``points``. With G the Gram matrix of the points and b_j = s_j·t, weights are optimal exactly when
the slack Gλ − b is nowhere negative and is zero wherever λ_j > 0. Nothing is returned without that check.

The last coordinate of every point is 1, so an error of δ in the slack is made good by moving the target δ
along that axis. This is why the tolerances scale with the target and not with the points.
"""

import contextlib

import numpy as np
import scipy

from divnorm.analysis.manifolds.errors import SolverError

GUESS_STEPS = 12
PIVOT_ROUNDS = 12
FAST_TOLERANCE = 1e-11
# Looser, because only the badly conditioned problems get as far as the safe solvers.
SAFE_TOLERANCE = 1e-7


def solve_batch(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the optimal weights (n, M) of ``points`` (M, D + 1) for each of ``targets`` (n, D + 1).

    >>> solve_batch(np.array([[1.0, 1.0], [-1.0, 1.0]]), np.array([[1.0, 3.0], [3.0, 1.0]])).round(6)
    array([[2., 1.],
           [2., 0.]])
    """
    weights = np.zeros((len(targets), len(points)))
    pending = np.arange(len(targets))
    # With more points than coordinates G is singular, and guessed supports are of no use.
    if len(points) <= points.shape[1]:
        weights, pending = _solve_by_pivoting(points, targets)
    for row in pending:
        weights[row] = _solve_safely(points, targets[row])
    return weights


def _solve_by_pivoting(points: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve on guessed supports and correct the guesses; also return the rows that stay unsolved."""
    gram, overlaps = points @ points.T, targets @ points.T
    # The ridge lets duplicate points share their weight instead of breaking the factorisation.
    gram[np.diag_indices_from(gram)] *= 1 + 1e-13
    support = _guess_support(gram, overlaps)
    weights = np.zeros_like(overlaps)
    pending = np.arange(len(targets))
    for _ in range(PIVOT_ROUNDS):
        weights[pending] = _solve_on_support(gram, overlaps[pending], support[pending])
        wrong = _violations(points, targets[pending], weights[pending], FAST_TOLERANCE)
        support[pending] ^= wrong
        pending = pending[wrong.any(axis=1)]
        if not pending.size:
            break
    return weights, pending


def _guess_support(gram: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Guess which weights are positive, by relaxed Peaceman-Rachford steps on all targets at once.

    The fixed point of w = (2σH − I)|w| + 2Hb, with H = (G + σI)⁻¹, is λ − slack/σ.
    """
    identity, scale = np.eye(len(gram)), gram.diagonal().mean()
    ridged = gram / scale + 1e-9 * identity
    sigma = 1.5 * np.exp(np.linalg.slogdet(ridged).logabsdet / len(gram))
    inverse = np.linalg.inv(ridged + sigma * identity)
    reflection = (0.85 * (2 * sigma * inverse - identity)).astype(np.float32)
    drive = (overlaps @ inverse / np.sqrt(scale)).astype(np.float32)  # only the signs of w matter
    state = drive.copy()
    for _ in range(GUESS_STEPS):
        state = 0.15 * state + np.abs(state) @ reflection + drive
    return state > 0


def _solve_on_support(gram: np.ndarray, overlaps: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Solve G_AA λ_A = b_A for each row's support A, leaving zeros where the factorisation fails."""
    cholesky_solve = scipy.linalg.lapack.dposv
    weights = np.zeros_like(overlaps)
    for row, overlap, mask in zip(weights, overlaps, support, strict=True):
        (active,) = mask.nonzero()
        if active.size:
            block = gram.take(active, axis=0).take(active, axis=1)
            # The block is symmetric, and its transpose has the layout that LAPACK uses without a copy.
            _, solution, failed = cholesky_solve(block.T, overlap[active], lower=True, overwrite_a=True)
            if not failed:
                row[active] = solution
    return weights


def _violations(points: np.ndarray, targets: np.ndarray, weights: np.ndarray, tolerance: float) -> np.ndarray:
    """Mark the weights that break an optimality condition; NaN breaks them all."""
    slack = (weights @ points - targets) @ points.T
    limit = tolerance * np.linalg.norm(targets, axis=-1, keepdims=True)
    return ~((weights >= 0) & (slack >= -limit) & ((weights == 0) | (slack <= limit)))


def _solve_safely(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Solve for one target with active-set methods that do not need G to be regular."""
    for method in (_lawson_hanson, _bounded_variables):
        with contextlib.suppress(RuntimeError, np.linalg.LinAlgError):
            weights = method(points, target)
            if not _violations(points, target, weights, SAFE_TOLERANCE).any():
                return weights
    raise SolverError(
        "no solver found an anchor point that meets the optimality conditions; "
        f"the largest offset is {np.linalg.norm(points[:, :-1], axis=1).max():.3g} centre lengths"
    )


def _lawson_hanson(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    return scipy.optimize.nnls(points.T, target, maxiter=30 * len(points))[0]


def _bounded_variables(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    fit = scipy.optimize.lsq_linear(points.T, target, bounds=(0, np.inf), method="bvls", tol=1e-14)
    return np.where(fit.active_mask == 0, fit.x, 0.0)
