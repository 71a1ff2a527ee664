import logging

import pytest
from helpers import as_pickles, pictures, study

from divnorm.data.pack import pack
from divnorm.results.plan import Run
from divnorm.spec.datasets import DataSpec
from divnorm.spec.resolve import recipe


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    pack(DataSpec(name="cifar100"), as_pickles(pictures(per_class=11), folder / "source"), folder / "packed")
    return folder / "packed"


@pytest.fixture
def small_run(tmp_path):
    """Three epochs of six steps, the last of them partial."""

    def make(model="DivisiveBatch", seed=0, results="results", stabilizer=None, **training):
        training = {"epochs": 3, "drop_every": 2, "batch_size": 8, "precision": "float32", **training}
        stabilizer = stabilizer or {"calibrate": True, "clip_norm": 1, "without": []}
        settings = study("paper", network={"width": 0.05}, training=training, stabilizer=stabilizer)
        return Run(model, recipe(settings, model, "cifar100"), seed, tmp_path / results)

    return make


@pytest.fixture
def run_log(caplog):
    """What reaches the logger to which a job attaches its log file."""
    caplog.set_level(logging.INFO, "divnorm")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "divnorm"]
