from pathlib import Path

import numpy as np
import pytest

REFERENCE = Path(__file__).parents[2] / "reference" / "manifolds"


def load(name):
    with np.load(REFERENCE / f"{name}.npz") as arrays:
        return {key: value.astype(float) if value.dtype == np.float32 else value for key, value in arrays.items()}


@pytest.fixture(scope="session")
def single():
    return load("single_manifold")


@pytest.fixture(scope="session")
def ensembles():
    return load("ensembles")


@pytest.fixture(scope="session")
def collapse():
    return load("collapse")


@pytest.fixture(scope="session")
def fifty_classes():
    return load("fifty_classes")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def clouds(rng):
    """Eight manifolds of six points in 40 features, whose centres share one direction."""
    centres = rng.standard_normal((8, 1, 40)) + 2 * rng.standard_normal((8, 1, 1)) * rng.standard_normal(40)
    return centres + 0.5 * rng.standard_normal((8, 6, 40))
