import numpy as np
import pytest
from scipy import stats

from divnorm.analysis.manifolds.capacity import manifold_capacity
from divnorm.analysis.manifolds.class_gram import ClassGram
from divnorm.analysis.manifolds.errors import NotMeasurableError
from divnorm.analysis.manifolds.projection import random_projection


def drawn(clouds, dimensions, seed=0):
    classes, points, _ = clouds.shape
    gram = ClassGram(classes, points)
    for block in np.array_split(np.concatenate(clouds, dtype=np.float32), 3, axis=1):
        gram.add(block)
    return gram.random_projection(dimensions=dimensions, seed=seed).reshape(classes, points, -1)


def with_centres(clouds, number):
    return np.vstack([clouds[number, 1:], clouds.mean(axis=1, dtype=float)])


@pytest.mark.parametrize("number", range(3))
def test_a_class_with_all_centres_has_the_distribution_of_the_plain_projection(rng, number):
    # Each column is an independent draw. In so few features, unit directions are far from Gaussian ones.
    clouds = rng.standard_normal((3, 3, 8)) * [[1], [5], [0.2]] + 2 * rng.standard_normal(8)
    vectors, ours = with_centres(clouds, number), with_centres(drawn(clouds, 20_000), number)
    plain = np.hstack([random_projection(vectors, dimensions=7, seed=n) for n in range(2000)])
    for mix in [*np.eye(5), *np.linalg.pinv(vectors), np.ones(5)]:
        assert stats.ks_2samp(mix @ ours, mix @ plain).pvalue > 0.001
    inside = np.square(np.linalg.pinv(vectors) @ ours).sum(axis=0)
    assert stats.kstest(inside, stats.beta(5 / 2, 3 / 2).cdf).pvalue > 0.001


def test_the_measures_need_no_products_between_classes(rng):
    """What the method rests on: turning one class outside the span of the centres changes no measure."""
    clouds = rng.standard_normal((8, 6, 60)) * np.arange(1, 61) ** -1.0 + 0.3 * rng.standard_normal((8, 1, 60))
    outside = np.linalg.svd(clouds.mean(axis=1))[2][8:]
    turned = np.stack(
        [
            cloud + cloud @ outside.T @ (stats.ortho_group.rvs(52, random_state=rng) - np.eye(52)) @ outside
            for cloud in clouds
        ]
    )
    assert not np.allclose(clouds[0] @ clouds[1].T, turned[0] @ turned[1].T, atol=0.1)
    before, after = (manifold_capacity(each, n_probes=30) for each in (clouds, turned))
    for name in ("capacities", "radii", "dimensions", "correlation", "rank"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), rtol=1e-5)


@pytest.mark.parametrize("kind", ["large mean", "tight class", "low rank", "few features", "huge", "tiny", "one point"])
def test_lengths_and_angles_are_kept_on_average(rng, kind):
    clouds = rng.standard_normal((4, 10, 300))
    clouds = {
        "large mean": 1000 + clouds,
        "tight class": clouds[:, :1] + 1e-3 * clouds,
        "low rank": clouds[..., :3] @ clouds[0, :3],
        "few features": clouds[..., :6],
        "huge": 1e25 * clouds,
        "tiny": 1e-25 * clouds,
        "one point": clouds[:, :1],
    }[kind].astype(np.float32)

    def products(clouds):
        centres = clouds.mean(axis=1, dtype=float)
        vectors = np.vstack([clouds[2] - centres[2], centres - centres.mean(axis=0)])
        return vectors @ vectors.T / clouds.shape[2]

    expected = products(clouds)
    lengths = np.sqrt(expected.diagonal())
    assert (np.abs(products(drawn(clouds, 20_000)) - expected) <= 0.05 * np.outer(lengths, lengths)).all()


def test_an_image_that_occurs_twice_in_a_class_stays_one_point(rng):
    clouds = rng.standard_normal((4, 10, 600)).clip(min=0)
    clouds[1, 7] = clouds[1, 3]
    projected = drawn(clouds, 50)
    np.testing.assert_allclose(projected[1, 7], projected[1, 3], atol=1e-6)


def test_the_draw_does_not_hang_on_rounding(rng):
    clouds = rng.standard_normal((4, 10, 600))
    np.testing.assert_allclose(
        drawn(clouds @ stats.ortho_group.rvs(600, random_state=rng), 50), drawn(clouds, 50), atol=1e-4
    )


@pytest.mark.parametrize("fault", ["zero", "constant", "rounding noise", "same centres"])
def test_what_cannot_be_measured_is_still_refused(rng, fault):
    clouds = rng.standard_normal((4, 10, 600))
    clouds, reason = {
        "zero": (0 * clouds, "dead layer"),
        "constant": (0 * clouds + clouds[0, 0], "dead layer"),
        "rounding noise": (1 + 1e-7 * clouds, "dead layer"),
        "same centres": (clouds[[0, 1, 2, 0]], "manifolds 0 and 3 coincide"),
    }[fault]
    with pytest.raises(NotMeasurableError, match=reason):
        manifold_capacity(drawn(clouds, 50))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_are_refused(rng, value):
    clouds = rng.standard_normal((4, 10, 60))
    clouds[1, :2, 5] = value, -value
    with pytest.raises(ValueError, match="must be finite"):
        drawn(clouds, 50)
