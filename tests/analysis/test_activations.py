import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from divnorm import analysis


@given(st.lists(st.floats(-1e3, 1e3, width=32), min_size=1, max_size=30), st.sampled_from(["abs", "shift"]))
def test_gini_is_the_pairwise_formula(values, signed):
    given_values = np.array(values)
    a = np.abs(given_values) if signed == "abs" else given_values - min(0, *values)
    expected = np.abs(a[:, None] - a).sum() / (2 * len(a) * a.sum()) if a.any() else 0
    assert analysis.gini(given_values, signed=signed) == pytest.approx(expected, abs=1e-12)
    assert given_values.tolist() == values


def test_gini_of_known_distributions():
    rng = np.random.default_rng(0)
    samples = np.stack([rng.random(10**5), rng.exponential(size=10**5), np.zeros(10**5)])
    assert analysis.gini(samples) == pytest.approx([1 / 3, 1 / 2, 0], abs=0.003)


def test_probability_of_activation_does_not_depend_on_the_batches():
    values = np.random.default_rng(0).integers(-1, 3, size=(50, 2, 3))
    np.testing.assert_allclose(analysis.activation_probability(np.split(values, [7, 8, 30])), (values > 0).mean(axis=0))
    for batches in ([], [values, values[:, :1]], [[[np.nan]]]):
        with pytest.raises(ValueError, match=r"no images|shape|NaN"):
            analysis.activation_probability(batches)


def test_a_resnet_is_recorded_call_by_call_and_left_as_it_was():
    torch.manual_seed(0)
    model, images = torchvision.models.resnet18(), torch.randn(2, 3, 32, 32)
    model.layer2.eval()
    outputs = next(analysis.record_activations(model, [images]))
    assert list(outputs)[:4] == ["conv1", "bn1", "relu", "maxpool"]
    assert not torch.equal(outputs["layer1.0.relu"], outputs["layer1.0.relu#2"])
    assert outputs["bn1"].min() < 0  # though the ReLU that follows works in place
    assert model.training and not model.layer2.training and model.bn1.num_batches_tracked == 0
    assert not any(module._forward_hooks for module in model.modules())
    torch.testing.assert_close(outputs["fc"], model.eval()(images))


def test_recording_streams_and_stops_at_the_last_operation_asked_for():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3), nn.ReLU()), nn.Linear(99, 1))  # the last would fail
    batches = (torch.ones(size, 2) for size in (4, 5))
    assert next(analysis.record_activations(model, batches, operations=["0"]))["0"].shape == (4, 3)
    assert len(next(batches)) == 5
    with pytest.raises(ValueError, match="no operation named 'relu'"):
        next(analysis.record_activations(model[0], [torch.ones(1, 2)], operations=["relu"]))
