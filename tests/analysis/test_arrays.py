"""Whatever holds the numbers, each analysis gives what it gives for a plain array."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from divnorm import analysis
from divnorm.analysis.manifolds.classes import least_correlated_classes
from divnorm.analysis.manifolds.errors import TransposedWarning
from divnorm.analysis.manifolds.projection import random_projection

# Quarters from −2 to 2, which even float8 holds exactly.
VALUES = np.random.default_rng(0).integers(-8, 9, (6, 4, 9)) / 4
PROBES = np.random.default_rng(0).normal(size=(9, 10))
ANALYSES = {
    "gini": analysis.gini,
    "activation_probability": lambda x: analysis.activation_probability([x]),
    "circular_variance": analysis.circular_variance,
    "radial_power": lambda x: analysis.radial_power(x)[1],
    "filter_correlation": lambda x: analysis.filter_correlation(x).mean,
    "compare_samples": lambda x: analysis.compare_samples(x[0], x[1]),
    "shape_bias": lambda x: analysis.shape_bias(x[0][0], x[1][0], x[2][0]),
    "manifold_capacity": lambda x: analysis.manifold_capacity(x, n_probes=10, rank=0).capacity,
    "manifold_geometry": lambda x: analysis.manifold_geometry(x[0], PROBES).radius,
    "simulated_capacity": lambda x: list(analysis.simulated_capacity(x, trials=2).separable_share.items()),
    "random_projection": lambda x: random_projection(x, dimensions=3, seed=0),
    "least_correlated_classes": lambda x: least_correlated_classes(x[0], 2),
}
HOLDERS = {
    "parameter": lambda x: torch.nn.Parameter(torch.tensor(x)),
    "bfloat16 in a graph": lambda x: torch.tensor(x, requires_grad=True).bfloat16(),
    "list of float8": lambda x: [torch.tensor(each).to(torch.float8_e4m3fn) for each in x],
    "sparse": lambda x: torch.tensor(x).to_sparse(),
    "nothing masked": np.ma.masked_invalid,
    **({"cuda": lambda x: torch.tensor(x).cuda()} if torch.cuda.is_available() else {}),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_any_holder_gives_the_same(name):
    expected = ANALYSES[name](VALUES)
    for kind, holder in HOLDERS.items():
        np.testing.assert_allclose(ANALYSES[name](holder(VALUES)), expected, rtol=1e-5, err_msg=kind)


@pytest.mark.parametrize("name", sorted(ANALYSES.keys() - {"compare_samples"}))
def test_a_masked_entry_is_not_measured(name):
    values = np.ma.array(VALUES)
    values[0, 0, 0] = np.ma.masked
    for given in (values, list(values)):
        with pytest.raises(ValueError, match="masked entries"):
            ANALYSES[name](given)


def test_masked_entries_are_left_out_of_a_sample():
    assert analysis.compare_samples(np.ma.masked_equal([1, 2, 4, 99], 99), [5, 6, 8]).first_median == 2


def test_a_table_is_taken_and_complex_numbers_are_not():
    assert analysis.gini(pd.DataFrame({"a": pd.array([0, 1], "Int64"), "b": [2.0, 1.0]})).tolist() == [0.5, 0]
    with pytest.raises(ValueError, match="real numbers"):
        analysis.gini(torch.tensor([1j, 2]))


def test_one_batch_is_not_taken_for_many():
    assert analysis.activation_probability(torch.tensor([[1, 0], [1, 1]])).tolist() == [1, 0.5]
    with pytest.raises(ValueError, match=r"pass \[array\] for one batch"):
        analysis.activation_probability(VALUES)
    model = torch.nn.Sequential()
    model.add_module("conv", torch.nn.Conv2d(3, 2, 1))
    (outputs,) = analysis.record_activations(model, torch.ones(5, 3, 4, 4), operations="conv")
    assert outputs["conv"].shape == (5, 2, 4, 4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["manifold_capacity", "simulated_capacity"])
def test_manifolds_the_other_way_round_are_pointed_out(name):
    ANALYSES[name](VALUES)
    with pytest.warns(TransposedWarning, match="9 points in only 4 features") as caught:
        ANALYSES[name](VALUES.transpose(0, 2, 1))
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="transpose"):
        ANALYSES[name]([VALUES[0].T, VALUES[1, :3].T])


def test_they_are_refused_unless_the_caller_filters_the_warning():
    """In a process of its own, since pytest sets its own filters."""
    program = """
import warnings, numpy
from divnorm.analysis import simulated_capacity
from divnorm.analysis.manifolds.errors import TransposedWarning
for _ in range(2):
    try:
        simulated_capacity(numpy.random.default_rng(0).normal(size=(3, 9, 4)), trials=2)
        print("measured")
    except TransposedWarning:
        print("refused")
    warnings.simplefilter("ignore", TransposedWarning)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["refused", "measured"]
