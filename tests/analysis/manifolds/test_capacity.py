from statistics import mode

import numpy as np
import pytest

from divnorm.analysis.manifolds.capacity import manifold_capacity
from divnorm.analysis.manifolds.errors import NotMeasurableError
from divnorm.analysis.manifolds.geometry import manifold_geometry


def assert_same(first, second, rel=1e-5):
    for name, value in vars(first).items():
        assert getattr(second, name) == pytest.approx(value, rel=rel), name


@pytest.mark.parametrize("name", ["uncorrelated", "low_rank", "relu"])
def test_matches_the_original_program(ensembles, name):
    runs = [manifold_capacity(ensembles[f"{name}_data"], seed=seed) for seed in range(10)]
    for measure, tolerance in {
        "capacity": 0.04,
        "radius": 0.02,
        "dimension": 0.02,
        "correlation": 1e-6,
    }.items():
        mean = np.mean([getattr(run, measure) for run in runs])
        assert mean == pytest.approx(ensembles[f"{name}_{measure}_mean"], rel=tolerance), measure
    assert mode(run.rank for run in runs) == mode(ensembles[f"{name}_runs"][:, 4])


@pytest.mark.parametrize("seed", range(12))
def test_no_centre_collapses(collapse, seed):
    result = manifold_capacity(collapse["collapse_data"], seed=seed)
    assert 0.8 < result.radius < 1.1
    assert result.stability >= 0.1
    assert result.correlation == pytest.approx(collapse["collapse_runs"][0, 3], rel=1e-6)


def test_matches_the_original_program_on_a_network_at_the_papers_size(fifty_classes):
    original = dict(zip(fifty_classes["run_columns"], fifty_classes["runs"].T, strict=True))
    runs = [manifold_capacity(fifty_classes["data"], n_probes=50, seed=seed) for seed in range(4)]
    for measure in ("capacity", "radius", "dimension"):
        assert np.mean([getattr(run, measure) for run in runs]) == pytest.approx(original[measure].mean(), rel=0.06)
    assert max(run.radii.max() for run in runs) < original["largest_radius"].max()


def test_structureless_clouds_of_the_papers_size(rng):
    result = manifold_capacity(rng.standard_normal((50, 100, 5000), dtype=np.float32))
    assert (result.capacity, result.radius, result.dimension) == pytest.approx((0.0198, 1.48, 73.0), rel=0.01)
    assert result.correlation == pytest.approx(0.021, abs=1e-3)
    assert result.rank == 1


@pytest.mark.parametrize(("kappa", "capacity"), [(0, 2), (0.5, 0.961205), (1, 0.519572)])
def test_points(rng, kappa, capacity):
    result = manifold_capacity(rng.standard_normal((10, 1, 30)), kappa=kappa, n_probes=3000, rank=0)
    assert result.capacity == pytest.approx(capacity, rel=0.04)
    assert result.radius == result.dimension == 0


@pytest.mark.parametrize("count", [2, 3])
def test_two_or_three_segments(count):
    """Centres on the unit circle, and ends one unit to each side in a direction of their own."""
    angles = 2 * np.pi * np.arange(count) / count
    centres = np.column_stack([np.cos(angles), np.sin(angles), np.zeros((count, count))])
    ends = np.eye(count + 2)[2:]
    result = manifold_capacity(np.stack([centres + ends, centres - ends], axis=1), n_probes=5000)
    assert (result.rank, result.stability, result.search_cut_short) == (0, 1, False)
    assert result.correlation == pytest.approx(1 / (count - 1))
    assert (result.capacity, result.dimension) == pytest.approx((1, 8 / np.pi**2), rel=0.04)


@pytest.mark.parametrize("count", [4, 5])
def test_the_rank_leaves_two_directions(clouds, count):
    assert 1 <= manifold_capacity(clouds[:count]).rank <= count - 3


def test_unequal_sizes_are_measured_from_the_mean_of_all_points():
    # The mean of all points is at 1, so the centres have lengths 1 and 3, and both radii are 1.
    near, far = [[0, 1], [0, -1]] * 3, [[4, 3], [4, -3]]
    probes = np.random.default_rng(0).standard_normal((2, 50, 3))
    expected = [manifold_geometry([[0, 1], [0, -1]], each) for each in probes]
    result = manifold_capacity([near, far], n_probes=50, seed=0)
    assert result.capacities == pytest.approx([each.capacity for each in expected])
    assert result.radii == pytest.approx([each.radius for each in expected])
    assert result.dimensions == pytest.approx([each.dimension for each in expected])


def test_unequal_sizes_are_averaged_per_manifold(rng):
    sizes = np.array([1, 4, 8, 16, 8, 4, 1, 16])
    result = manifold_capacity([rng.standard_normal((size, 500)) for size in sizes], rank=0, n_probes=1000)
    assert result.capacities == pytest.approx(2 / sizes, rel=0.25)
    assert result.capacity == pytest.approx(len(sizes) / np.sum(1 / result.capacities))
    assert (result.radius, result.dimension) == pytest.approx((result.radii.mean(), result.dimensions.mean()))


def test_duplicate_points_leave_capacity_and_radius_as_they_are(clouds):
    once, twice = (manifold_capacity(np.tile(clouds, (1, n, 1)), n_probes=2000, rank=1) for n in (1, 2))
    assert (twice.capacity, twice.radius) == pytest.approx((once.capacity, once.radius), rel=0.04)


def test_the_removed_directions_leave_the_offsets_too(rng):
    """Spread along the shared direction is harmless, whether or not features outnumber points."""
    for size in (3, 40):
        points = np.repeat(rng.standard_normal((12, 1, 30)), size, axis=1)
        spread = rng.standard_normal((12, size))
        points[:, :, 0] = 300 * rng.choice([-1, 1], (12, 1)) + 5 * (spread - spread.mean(axis=1, keepdims=True))
        assert manifold_capacity(points, rank=1, n_probes=50).radius < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_blind_to_shift_rotation_and_scale(clouds, seed):
    rng = np.random.default_rng(seed)
    expected = manifold_capacity(clouds, seed=seed)
    rotation = np.linalg.qr(rng.standard_normal((60, 40))).Q
    for changed in (
        clouds + 100 * rng.standard_normal(40),
        clouds @ rotation.T,
        clouds * 1e-20,
        clouds * 1e20,
    ):
        assert_same(expected, manifold_capacity(changed, seed=seed), rel=1e-3)


def test_the_seed_fixes_the_result(clouds):
    first = manifold_capacity(clouds, seed=1)
    assert_same(first, manifold_capacity(list(clouds), seed=1), rel=1e-12)
    assert manifold_capacity(clouds, seed=1, rank=first.rank).capacity == pytest.approx(first.capacity)
    assert manifold_capacity(clouds, seed=2).capacity != first.capacity


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_narrow_types_are_widened(clouds, dtype):
    narrow = (100 + 5 * clouds).astype(dtype)
    assert_same(manifold_capacity(narrow.astype(float), rank=1), manifold_capacity(narrow, rank=1))


@pytest.mark.parametrize("level", [0, 0.1])
def test_dead_layer(level):
    with pytest.raises(NotMeasurableError, match="dead layer"):
        manifold_capacity([np.full((size, 10), level) for size in (3, 7, 5)])


def test_rounding_noise_is_not_a_representation(rng):
    with pytest.raises(NotMeasurableError, match="dead layer"):
        manifold_capacity((3 + 3e-7 * rng.standard_normal((5, 6, 20))).astype(np.float32))


def test_one_silent_class_is_a_point(clouds):
    clouds[2] = 0
    result = manifold_capacity(clouds)
    assert result.radii[2] == result.dimensions[2] == 0
    assert np.delete(result.radii, 2).min() > 0.1


def test_coinciding_centres(clouds):
    with pytest.raises(NotMeasurableError, match="manifolds 0 and 1 coincide"):
        manifold_capacity(clouds - clouds.mean(axis=1, keepdims=True))
    clouds[5] = clouds[3, ::-1]
    with pytest.raises(NotMeasurableError, match="manifolds 3 and 5 coincide"):
        manifold_capacity(clouds)


def test_a_centre_at_the_mean(clouds):
    clouds[0] = clouds[1:].mean(axis=0)
    with pytest.raises(NotMeasurableError, match="manifold 0 coincides with the overall mean"):
        manifold_capacity(clouds)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_is_an_error_and_not_an_empty_layer(clouds, value):
    clouds[4, 2, 1] = value
    with pytest.raises(ValueError, match="manifold 4 must be finite") as caught:
        manifold_capacity(clouds)
    assert caught.type is ValueError


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x[:1], {}, "at least 2 manifolds"),
        (lambda x: x[0], {}, "2-D"),
        (lambda x: [x[0], x[1, :0]], {}, "non-empty"),
        (lambda x: [x[0], x[1, :, :5]], {}, "equally many features"),
        (lambda x: x * 1e-200, {}, "rescale"),
        (lambda x: x, {"rank": 6}, "rank must be at most 5"),
        (lambda x: x, {"rank": -1}, "rank"),
        (lambda x: x, {"rank": 1.5}, "rank"),
        (lambda x: x, {"n_probes": 0}, "n_probes"),
        (lambda x: x, {"kappa": -1}, "kappa"),
        (lambda x: x, {"seed": None}, "seed"),
    ],
)
def test_refuses(clouds, change, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        manifold_capacity(change(clouds), **options)
    assert caught.type is ValueError
