import numpy as np
import pytest
from scipy import stats

from divnorm.analysis.manifolds import trial_points
from divnorm.analysis.manifolds.separability import is_separable
from divnorm.analysis.manifolds.trial_points import TrialPoints


@pytest.mark.parametrize(("shape", "tile"), [((7, 30), 256), ((12, 30), 2), ((11, 6), 3)])
def test_inner_products_are_distributed_as_after_a_plain_projection(rng, monkeypatch, shape, tile):
    monkeypatch.setattr(trial_points, "TILE", tile)
    points = rng.standard_normal(shape) / np.arange(1, shape[1] + 1)
    points[4] = points[1]
    points -= points.mean(axis=0)
    points /= np.linalg.norm(points, axis=1).max()
    projections = TrialPoints(points)
    ours = np.array([projections.draw(5, rng) for _ in range(2000)])
    plain = points @ rng.standard_normal((2000, shape[1], 5))
    ours, plain = (np.hstack([(each @ each.mT)[:, 0], np.linalg.svdvals(each)]) for each in (ours, plain))
    assert stats.ks_2samp(ours, plain).pvalue.min() > 0.001


@pytest.mark.parametrize("width", [20, 39, 40])
def test_rounding_is_not_taken_for_further_dimensions(rng, width):
    points = rng.standard_normal((40, 4)) @ rng.standard_normal((4, 100))
    projections = TrialPoints(points - points.mean(axis=0))
    assert not is_separable(projections.draw(width, rng), np.resize([1.0, -1.0], 40))
