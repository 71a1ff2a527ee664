import numpy as np
import pytest
from scipy.optimize import nnls

from divnorm.analysis.manifolds import solver
from divnorm.analysis.manifolds.errors import SolverError


def problem(rng, size, dimensions, *, scale=1.0, decay=0.0, distinct=None):
    offsets = rng.standard_normal((size, dimensions)) / np.arange(1, dimensions + 1) ** decay
    offsets = offsets[np.arange(size) % (distinct or size)]
    points = np.column_stack([scale * (offsets - offsets.mean(axis=0)), np.ones(size)])
    return points, rng.standard_normal((25, dimensions + 1))


def assert_matches_nnls(points, targets):
    weights = solver.solve_batch(points, targets)
    expected = np.stack([nnls(points.T, target, maxiter=10_000)[0] for target in targets])
    assert weights.min() >= 0
    # The weights themselves need not be unique.
    np.testing.assert_allclose(weights @ points, expected @ points, rtol=0, atol=1e-7)


@pytest.mark.parametrize("scale", [0, 1e-4, 0.1, 1, 100])
@pytest.mark.parametrize("seed", range(8))
def test_matches_nnls(seed, scale):
    rng = np.random.default_rng(seed)
    size, dimensions = rng.integers(1, 40, 2)
    assert_matches_nnls(*problem(rng, size, dimensions, scale=scale))
    assert_matches_nnls(*problem(rng, size, size, scale=scale, decay=3.0))
    assert_matches_nnls(*problem(rng, size, size, scale=scale, distinct=size // 2 + 1))


@pytest.mark.parametrize("options", [{}, {"decay": 1.0}, {"distinct": 90}])
def test_ordinary_problems_stay_on_the_fast_path(rng, monkeypatch, options):
    monkeypatch.setattr(solver, "_solve_safely", lambda *_: pytest.fail("fell back to the slow solver"))
    assert_matches_nnls(*problem(rng, 100, 100, scale=0.5, **options))


def test_a_bad_guess_costs_only_time(rng, monkeypatch):
    monkeypatch.setattr(solver, "_guess_support", lambda _, overlaps: rng.random(overlaps.shape) < 0.5)
    monkeypatch.setattr(solver, "PIVOT_ROUNDS", 3)
    assert_matches_nnls(*problem(rng, 20, 20))


def gives_up(points, target):
    raise RuntimeError("Maximum number of iterations reached.")


FAULTS = [gives_up, lambda points, _: np.ones(len(points)), lambda points, _: np.full(len(points), np.nan)]


@pytest.mark.parametrize("fault", FAULTS)
def test_the_second_safe_solver_covers_for_the_first(rng, monkeypatch, fault):
    monkeypatch.setattr(solver, "_lawson_hanson", fault)
    assert_matches_nnls(*problem(rng, 20, 5))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_solve_is_never_returned(rng, monkeypatch, fault):
    monkeypatch.setattr(solver, "_solve_on_support", lambda _, overlaps, __: np.full_like(overlaps, np.nan))
    monkeypatch.setattr(solver, "_lawson_hanson", fault)
    monkeypatch.setattr(solver, "_bounded_variables", fault)
    with pytest.raises(SolverError, match="optimality conditions"):
        solver.solve_batch(*problem(rng, 10, 10))
