import tracemalloc

import numpy as np
import pytest
from scipy import stats

from divnorm.analysis.manifolds import projection
from divnorm.analysis.manifolds.projection import random_projection


def test_directions_are_gaussian_and_of_unit_length(monkeypatch):
    monkeypatch.setattr(projection, "BLOCK", 128)
    directions = random_projection(np.eye(700, dtype=np.float32), dimensions=30, seed=0)
    assert directions.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(directions, axis=0), 1, rtol=1e-5)
    assert stats.kstest(directions.ravel() * np.sqrt(700), "norm").pvalue > 0.01
    assert len(np.unique(directions, axis=0)) == 700


@pytest.mark.parametrize("block", [7, 64, 2048])
def test_one_matrix_whatever_the_chunks_and_blocks(rng, monkeypatch, block):
    features = rng.standard_normal((23, 150), dtype=np.float32)
    expected = features @ random_projection(np.eye(150), dimensions=20, seed=(3, 1))
    monkeypatch.setattr(projection, "BLOCK", block)
    chunks = [random_projection(chunk, dimensions=20, seed=(3, 1)) for chunk in np.split(features, [1, 20])]
    np.testing.assert_allclose(np.vstack(chunks), expected, atol=1e-5)
    assert not np.allclose(random_projection(features, dimensions=20, seed=(3, 2)), expected, atol=0.1)


def test_narrow_layers_are_only_flattened(rng):
    features = rng.standard_normal((4, 2, 5), dtype=np.float32)
    assert np.array_equal(random_projection(features, dimensions=10, seed=0), features.reshape(4, 10))


def test_half_precision_is_widened_before_summing():
    features = np.full((2, 500), 60_000, dtype=np.float16)
    expected = random_projection(features.astype(float), dimensions=50, seed=0)
    np.testing.assert_allclose(random_projection(features, dimensions=50, seed=0), expected, atol=1)


def test_holds_neither_the_matrix_nor_a_copy_of_the_input():
    features = np.ones((100, 100_000), dtype=np.float32)
    tracemalloc.start()
    try:
        random_projection(features, dimensions=100, seed=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < features.nbytes / 10


@pytest.mark.parametrize("dimensions", [5, 5000])
def test_refuses_nan(dimensions):
    features = np.ones((3, 3000), dtype=np.float32)
    features[-1, -1] = np.nan
    with pytest.raises(ValueError, match="finite"):
        random_projection(features, dimensions=dimensions, seed=0)


@pytest.mark.parametrize(
    ("shape", "dimensions", "seed", "message"),
    [
        ((9,), 2, 0, "shape"),
        ((0, 9), 2, 0, "non-empty"),
        ((2, 9), 0, 0, "dimensions"),
        ((2, 9), 2, None, "seed"),
    ],
)
def test_refuses(shape, dimensions, seed, message):
    with pytest.raises(ValueError, match=message):
        random_projection(np.ones(shape), dimensions=dimensions, seed=seed)
