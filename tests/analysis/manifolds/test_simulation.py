import numpy as np
import pytest

from divnorm.analysis.manifolds import separability, simulation
from divnorm.analysis.manifolds.errors import NotMeasurableError, SolverError
from divnorm.analysis.manifolds.simulation import simulated_capacity


@pytest.mark.parametrize("name", ["uncorrelated", "low_rank", "relu"])
def test_matches_an_independent_simulation(ensembles, name):
    result = simulated_capacity(ensembles[f"{name}_data"])
    assert result.capacity == pytest.approx(ensembles[f"{name}_empirical_bias_runs"].mean(), rel=0.1)
    assert result.upper_bound is None


@pytest.mark.parametrize(("count", "capacity"), [(20, 2.15), (50, 2.07)])
def test_points(rng, count, capacity):
    result = simulated_capacity(rng.standard_normal((count, 1, 200)), trials=300)
    assert result.capacity == pytest.approx(capacity, rel=0.04)


@pytest.mark.parametrize("crossing", [1.5, 7.25, 64.0, 333.3, 499.5])
def test_finds_a_known_crossing(rng, monkeypatch, crossing):
    monkeypatch.setattr(simulation, "_separable_share", lambda _, __, width, *___: width / crossing / 2)
    result = simulated_capacity(rng.standard_normal((3, 200, 500)))
    assert (result.critical_features, result.capacity) == pytest.approx((crossing, 3 / crossing))
    assert len(result.separable_share) < 18


def test_too_few_features_give_a_bound(rng):
    result = simulated_capacity(rng.standard_normal((6, 30, 12)))
    assert (result.capacity, result.critical_features, result.upper_bound) == (None, None, 0.5)
    assert result.separable_share[12] == 0


def test_manifolds_that_share_a_point_give_a_bound(rng):
    manifolds = rng.standard_normal((4, 3, 100))
    manifolds[:, 0] = 0
    result = simulated_capacity(manifolds)
    assert (result.capacity, result.upper_bound) == (None, 0.04)


def test_two_points_need_one_feature():
    result = simulated_capacity([[[0, 1, 2]], [[3, 1, 0]]])
    assert (result.critical_features, result.capacity) == (1, 2)


def test_three_manifolds_of_unequal_size(rng):
    # Structureless points need about half as many features as there are points.
    result = simulated_capacity([rng.standard_normal((size, 300)) for size in (16, 20, 24)])
    assert result.critical_features == pytest.approx(30, rel=0.2)


def test_duplicate_points_change_nothing(clouds):
    assert simulated_capacity(np.tile(clouds, (1, 2, 1)), trials=12) == simulated_capacity(clouds, trials=12)


def test_the_seed_matters_but_shift_and_scale_do_not(clouds):
    expected = simulated_capacity(clouds, trials=12, seed=3)
    assert simulated_capacity(1e-9 * (clouds + 40), trials=12, seed=3) == expected
    assert simulated_capacity(clouds, trials=12, seed=4) != expected


def test_a_solver_failure_is_not_counted_as_inseparable(clouds, monkeypatch):
    monkeypatch.setattr(separability, "_verdict", lambda *_: None)
    with pytest.raises(SolverError):
        simulated_capacity(clouds)


def test_refuses(clouds):
    with pytest.raises(NotMeasurableError, match="dead layer"):
        simulated_capacity(np.ones((4, 3, 5)))
    with pytest.raises(ValueError, match="trials"):
        simulated_capacity(clouds, trials=0)
    clouds[1, 0, 0] = np.nan
    with pytest.raises(ValueError, match="manifold 1 must be finite") as caught:
        simulated_capacity(clouds)
    assert caught.type is ValueError
