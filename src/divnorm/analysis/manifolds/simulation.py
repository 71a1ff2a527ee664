"""Capacity found by trying to separate the manifolds in fewer and fewer random features."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.manifolds.inputs import as_manifolds, check_alive, check_count, rounding_level, warn_if_transposed
from divnorm.analysis.manifolds.separability import is_separable
from divnorm.analysis.manifolds.trial_points import TrialPoints

# Bisection ends when the bracket is one feature wide, or this share of its upper end.
RESOLUTION = 0.02
# A width whose first trials all agree is far from the crossing, and gets no more of them.
UNANIMOUS_TRIALS = 10
# Takes a step's name and its computation, and gives the result, perhaps from an earlier process.
Once = Callable[[str, Callable[[], Any]], Any]


@dataclass(frozen=True)
class SimulatedCapacity:
    """The outcome of a simulation: either ``capacity`` or ``upper_bound`` is None.

    Attributes:
        capacity: P / n_c, in manifolds per feature.
        upper_bound: P / N, if all N features separate fewer than half of the dichotomies.
        critical_features: n_c, at which half of the dichotomies are separable; None with a bound.
        separable_share: the share of separable dichotomies at each number of features that was tried.
    """

    capacity: float | None
    upper_bound: float | None
    critical_features: float | None
    separable_share: dict[int, float] = field(repr=False)


def simulated_capacity(manifolds: Iterable[ArrayLike], *, trials: int = 50, seed: int = 0) -> SimulatedCapacity:
    """Measure capacity by simulation (Cohen, Chung, Lee and Sompolinsky, Nat. Commun. 11, 746, 2020).

    A trial projects the points onto n fresh Gaussian directions, labels a random half of the manifolds +1
    and the rest −1, and asks whether a hyperplane with a bias separates them. Bisection and linear
    interpolation find the n_c ≥ 1 at which half of the trials succeed, and α = P / n_c.

    Args:
        manifolds: P arrays (M, N) of points by features; M may vary. M > N gives a `TransposedWarning`.
        trials: the number of trials at each n near the crossing.
        seed: fixes the projections and the labels.

    Raises:
        NotMeasurableError: for a dead layer.
        ValueError: for malformed input, including NaN.
        SolverError: if a trial can be decided neither way.

    Single points have a capacity of about 2, while large clouds in few features only get a bound:

    >>> rng = np.random.default_rng(0)
    >>> round(simulated_capacity(rng.standard_normal((40, 1, 60))).capacity)
    2
    >>> simulated_capacity(rng.standard_normal((16, 8, 8)))
    SimulatedCapacity(capacity=None, upper_bound=2.0, critical_features=None)
    """
    check_count(trials, "trials")
    check_count(seed, "seed", minimum=0)
    clouds = as_manifolds(manifolds)
    warn_if_transposed(clouds)
    return simulate(clouds, trials, seed, lambda _name, compute: compute())


def simulate(clouds: list[np.ndarray], trials: int, seed: int, once: Once) -> SimulatedCapacity:
    """Do the work of `simulated_capacity` on checked input. Each trial goes through ``once``."""
    check_alive(clouds, rounding_level(clouds))
    sizes = [len(points) for points in clouds]
    points = np.concatenate(clouds, dtype=np.float64)
    points -= points.mean(axis=0)
    projections = TrialPoints(points)
    rng = np.random.default_rng(seed)

    def trial(width: int, number: int) -> bool:
        # A trial that is skipped must leave the generator where it would have.
        outcome, rng.bit_generator.state = once(
            f"{width}/{number}", lambda: (_trial(projections, sizes, width, rng), rng.bit_generator.state)
        )
        return bool(outcome)

    critical, shares = find_crossing(trial, trials, projections.widest)
    if critical is None:
        return SimulatedCapacity(None, len(clouds) / points.shape[1], None, shares)
    return SimulatedCapacity(len(clouds) / critical, None, critical, shares)


def find_crossing(trial: Callable[[int, int], bool], trials: int, widest: int) -> tuple[float | None, dict[int, float]]:
    """Return n_c, and the share at each width tried. ``trial`` takes a width and its own number."""
    shares = _bisect(lambda width: _separable_share(trial, trials, width), widest)
    return _crossing(shares), shares


def _bisect(share_at: Callable[[int], float], widest: int) -> dict[int, float]:
    """Return the shares at the widths tried. Doubling comes first, since wide trials cost the most."""
    low, high = 0, 1
    shares = {high: share_at(high)}
    while shares[high] < 0.5 and high < widest:
        low, high = high, min(2 * high, widest)
        shares[high] = share_at(high)
    while shares[high] >= 0.5 and high - low > max(1, RESOLUTION * high):
        middle = (low + high) // 2
        shares[middle] = share_at(middle)
        low, high = (middle, high) if shares[middle] < 0.5 else (low, middle)
    return dict(sorted(shares.items()))


def _crossing(shares: dict[int, float]) -> float | None:
    high = min((width for width, share in shares.items() if share >= 0.5), default=None)
    if high is None:
        return None
    if high == 1:
        return 1.0
    low = max(width for width in shares if width < high)
    return float(np.interp(0.5, [shares[low], shares[high]], [low, high]))


def _separable_share(trial: Callable[[int, int], bool], trials: int, width: int) -> float:
    outcomes: list[bool] = []
    for number in range(trials):
        outcomes.append(trial(width, number))
        if len(outcomes) == UNANIMOUS_TRIALS and len(set(outcomes)) == 1:
            break
    return sum(outcomes) / len(outcomes)


def _trial(projections: TrialPoints, sizes: list[int], width: int, rng: np.random.Generator) -> bool:
    labels = np.where(rng.permutation(len(sizes)) < len(sizes) // 2, 1.0, -1.0)
    return is_separable(projections.draw(width, rng), np.repeat(labels, sizes))
