import numpy as np
import pytest
from scipy import integrate, stats

from divnorm.analysis.manifolds.geometry import manifold_geometry

CASES = ["isotropic", "small_radius", "margin", "duplicates", "many_points", "paper_size"]


def even_probes(dimensions, power=13):
    """Normal probes from a Sobol sequence, whose means settle far sooner than those of random ones."""
    return stats.norm.ppf(stats.qmc.Sobol(dimensions + 1, seed=0).random_base2(power))


def point_capacity(kappa):
    return 1 / ((1 + kappa**2) * stats.norm.cdf(kappa) + kappa * stats.norm.pdf(kappa))


def ball_cost(length, along, radius, kappa):
    """‖v − t‖² for a ball, from the length of the probe across the centre and its part along it."""
    touching = np.maximum(kappa + radius * length + along, 0) ** 2 / (1 + radius**2)
    return np.where(along + kappa > length / radius, (along + kappa) ** 2 + length**2, touching)


def test_every_stored_case_is_covered(single):
    assert single["names"].tolist() == CASES


@pytest.mark.parametrize("name", CASES)
def test_matches_the_original_program(single, name):
    offsets, probes = single[f"{name}_points"][:-1].T, single[f"{name}_probes"].T
    result = manifold_geometry(offsets, probes, kappa=float(single[f"{name}_kappa"]))
    for measure in ("capacity", "radius", "dimension"):
        assert getattr(result, measure) == pytest.approx(single[f"{name}_{measure}"], rel=1e-6)


@pytest.mark.parametrize(("kappa", "capacity"), [(0, 2), (0.5, 0.961205), (1, 0.519572)])
def test_point(kappa, capacity):
    assert point_capacity(kappa) == pytest.approx(capacity, abs=1e-6)
    result = manifold_geometry([[0.0]], even_probes(1), kappa=kappa)
    assert result.capacity == pytest.approx(capacity, rel=2e-3)
    assert result.radius == result.dimension == 0


@pytest.mark.parametrize("radius", [0.2, 1, 5])
def test_segment(radius):
    result = manifold_geometry([[-radius], [radius]], even_probes(1))
    assert 1 / result.capacity == pytest.approx(0.5 + 2 / np.pi * np.arctan(radius), rel=2e-3)
    assert result.dimension == pytest.approx(1, rel=2e-3)


def test_a_padded_coordinate_lowers_the_dimension_of_a_segment():
    result = manifold_geometry([[-1, 0], [1, 0]], even_probes(2))
    assert (result.capacity, result.dimension) == pytest.approx((1, 8 / np.pi**2), rel=3e-3)


@pytest.mark.parametrize(("kappa", "capacity"), [(0, 0.949860), (0.5, 0.537535)])
def test_disc(kappa, capacity):
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    circle = 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    result = manifold_geometry(circle, even_probes(2), kappa=kappa)
    assert (result.capacity, result.dimension) == pytest.approx((capacity, 2), rel=3e-3)
    if kappa == 0:
        assert result.radius == pytest.approx(0.493, abs=2e-3)


@pytest.mark.parametrize(
    ("radius", "dimensions", "capacity"), [(1, 10, 0.181818), (0.5, 20, 0.208505), (1.5, 50, 0.028634)]
)
def test_ball(rng, radius, dimensions, capacity):
    lengths, alongs = np.linspace(0, 14, 701)[:, None], np.linspace(-8, 8, 801)
    weighted = ball_cost(lengths, alongs, radius, 0) * stats.chi.pdf(lengths, dimensions) * stats.norm.pdf(alongs)
    expected_cost = integrate.trapezoid(integrate.trapezoid(weighted, alongs), lengths[:, 0])
    assert 1 / expected_cost == pytest.approx(capacity, rel=1e-4)
    # No sample fills a ball, but a probe only meets the two points of it that lie along the probe.
    probes = rng.standard_normal((100, dimensions + 1))
    lengths = np.linalg.norm(probes[:, :-1], axis=1)
    poles = radius * probes[:, :-1] / lengths[:, None]
    result = manifold_geometry(np.vstack([poles, -poles]), probes)
    assert 1 / result.capacity == pytest.approx(ball_cost(lengths, probes[:, -1], radius, 0).mean(), rel=1e-9)


def test_repeated_and_inner_points_change_nothing(rng):
    offsets, probes = 0.3 * rng.standard_normal((8, 30)), rng.standard_normal((100, 31))
    padded = np.vstack([offsets, offsets[:5], offsets.mean(axis=0), offsets[:2].mean(axis=0)])
    assert vars(manifold_geometry(padded, probes)) == pytest.approx(vars(manifold_geometry(offsets, probes)))


def test_leaves_its_input_alone(rng):
    offsets, probes = rng.standard_normal((5, 5)), rng.standard_normal((20, 6))
    before = offsets.copy(), probes.copy()
    manifold_geometry(offsets, probes, kappa=1.0)
    assert np.array_equal(offsets, before[0]) and np.array_equal(probes, before[1])


@pytest.mark.parametrize(
    ("offsets", "probes", "kappa", "message"),
    [
        ([[np.nan]], [[1, 1]], 0, "offsets must be finite"),
        ([[1]], [[1, np.inf]], 0, "probes must be finite"),
        ([[1]], [[1, 1, 1]], 0, r"need probes \(n, D \+ 1\)"),
        ([1], [[1, 1]], 0, "2-D"),
        ([[1j]], [[1, 1]], 0, "real numbers"),
        ([[1]], [[0, 1]], 0, "zero in its first D"),
        ([[1]], [[1, 1]], -0.1, "kappa"),
        ([[1]], [[1, 1]], np.nan, "kappa"),
        ([[0]], [[1, -1]], 0, "use more probes"),
    ],
)
def test_refuses(offsets, probes, kappa, message):
    with pytest.raises(ValueError, match=message):
        manifold_geometry(offsets, probes, kappa=kappa)
