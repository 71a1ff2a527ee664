import numpy as np
import pytest
from scipy.optimize import linprog

from divnorm.analysis.manifolds import separability
from divnorm.analysis.manifolds.errors import SolverError
from divnorm.analysis.manifolds.separability import is_separable


@pytest.fixture(params=["_by_squared_hinge", "_by_convex_hull"])
def one_solver(request, monkeypatch):
    """Leave each solver to decide alone."""
    monkeypatch.setattr(separability, request.param, lambda _: None)


def feasible(points, labels):
    signed = labels[:, None] * np.column_stack([points, np.ones(len(points))])
    status = linprog(np.zeros(signed.shape[1]), -signed, -np.ones(len(signed)), bounds=(None, None)).status
    return {0: True, 2: False}[status]


def test_matches_linear_programming(rng, one_solver):
    labels = np.resize([1.0, -1.0], 30)
    problems = [rng.standard_normal((30, width)) for width in rng.integers(8, 22, 50)]
    expected = [feasible(points, labels) for points in problems]
    assert 10 < sum(expected) < 40
    assert [is_separable(points, labels) for points in problems] == expected
    assert [is_separable(1e-8 * (points + 50), labels) for points in problems] == expected
    assert [is_separable(np.tile(points, (2, 2)), np.tile(labels, 2)) for points in problems] == expected


@pytest.mark.parametrize(("gap", "expected"), [(1e-4, True), (0, False), (-1e-4, False)])
def test_classes_that_barely_touch(gap, expected):
    points = np.array([[4.0], [5.0], [5.0 + gap], [7.0]])
    assert is_separable(points, np.array([1, 1, -1, -1])) is expected


def test_an_undecided_trial_is_an_error(rng, monkeypatch):
    monkeypatch.setattr(separability, "NEWTON_STEPS", 0)
    monkeypatch.setattr("scipy.optimize.nnls", lambda matrix, *_, **__: (np.ones(matrix.shape[1]), 0.0))
    with pytest.raises(SolverError, match="prove or rule out"):
        is_separable(rng.standard_normal((30, 3)), np.resize([1, -1], 30))


def test_float64_takes_over_where_float32_cannot_see_the_separation(rng, monkeypatch):
    monkeypatch.setattr(separability, "_by_convex_hull", lambda _: None)
    labels = np.resize([1.0, -1.0], 200)
    points = np.column_stack([1e-5 * labels, rng.standard_normal((200, 9))]) @ rng.standard_normal((10, 10))
    assert is_separable(points, labels)
    assert not is_separable(points, rng.permutation(labels))
