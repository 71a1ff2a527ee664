import numpy as np
import pytest
from scipy import stats

from divnorm.analysis.manifolds.gram import Gram
from divnorm.analysis.manifolds.projection import random_projection


def drawn(features, dimensions, seed=0):
    gram = Gram(len(features))
    for block in np.array_split(features.astype(np.float32), 3, axis=1):
        gram.add(block)
    return gram.random_projection(dimensions=dimensions, seed=seed)


def test_has_the_distribution_of_the_plain_projection(rng):
    # Each column is an independent draw. In so few features, unit directions are far from Gaussian ones.
    features = rng.standard_normal((4, 7)) * [[1], [5], [0.2], [1]] + 2 * rng.standard_normal(7)
    ours, plain = (
        drawn(features, 20_000),
        np.hstack([random_projection(features, dimensions=5, seed=n) for n in range(4000)]),
    )
    for mix in [*np.eye(4), *np.linalg.pinv(features).round(3), np.ones(4)]:
        assert stats.ks_2samp(mix @ ours, mix @ plain).pvalue > 0.001
    # The share of a direction that lies in the points' span ties all the points together.
    inside = np.square(np.linalg.pinv(features) @ ours).sum(axis=0)
    assert stats.kstest(inside, stats.beta(4 / 2, 3 / 2).cdf).pvalue > 0.001


def test_a_large_mean_costs_no_precision(rng):
    features = (1000 + rng.standard_normal((30, 3000))).astype(np.float32)
    projected = drawn(features, 20_000).astype(float)
    expected, found = (
        np.cov(points.T.astype(float) - points.mean(axis=0, dtype=float)[:, None], rowvar=False)
        for points in (features, projected)
    )
    np.testing.assert_allclose(found, expected, atol=0.04)


def test_an_image_that_occurs_twice_stays_one_point(rng):
    features = rng.standard_normal((40, 600)).clip(min=0)
    features[[7, 30]] = features[3]
    projected = drawn(features, 50)
    np.testing.assert_allclose(projected[[7, 30]], projected[[3, 3]], atol=1e-6)


@pytest.mark.parametrize("fault", ["low rank", "tight class", "dead", "NaN", "overflow", "underflow"])
def test_gives_way_where_float32_cannot_resolve_the_points(rng, fault):
    features = rng.standard_normal((40, 600))
    assert drawn(features, 50) is not None
    features = {
        "low rank": features[:, :10] @ features[:10],
        "tight class": np.vstack([features[5:], features[0] + 1e-3 * features[:5]]),
        "dead": np.ones_like(features),
        "NaN": np.where(features > 3, np.nan, features),
        "overflow": 1e25 * features,
        "underflow": 1e-21 * features,
    }[fault]
    assert drawn(features, 50) is None
