"""The layers that train quickest on a CPU, against PyTorch's own."""

from functools import partial

import pytest
import torch
from helpers import study
from torch import nn

from divnorm.spec.resolve import recipe
from divnorm.train import cpu_layers
from divnorm.train.cpu_layers import QuickDropout
from divnorm.train.fourier import FourierConv2d
from divnorm.train.learner import Learner
from divnorm.train.quick_linear import QuickLinear

CPU = torch.device("cpu")


def output_and_gradients(kind, inputs, channels, side, kernel, dtype, autocast=False):
    torch.manual_seed(0)
    layer = kind(inputs, channels, kernel, padding=kernel // 2).to(dtype)
    maps = torch.randn(3, inputs, side, side).relu().to(dtype).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, autocast):
        output = layer(maps)
    upstream = torch.randn(output.shape).to(output.dtype)
    return [output, *torch.autograd.grad(output, [maps, layer.weight, layer.bias], upstream)]


@pytest.mark.parametrize("kernel", [1, 3, 5, 7])
@pytest.mark.parametrize("side", [1, 2, 7, 12, 15])
def test_the_fourier_convolution_is_exact(side, kernel):
    ours, theirs = (
        output_and_gradients(kind, 4, 5, side, kernel, torch.float64) for kind in (FourierConv2d, nn.Conv2d)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-11)


@pytest.mark.parametrize("shape", [(64, 192, 15, 5), (192, 384, 7, 3)])
def test_in_bfloat16_it_errs_by_less_than_the_gap_between_two_numbers_and_has_no_bias(shape):
    exact = output_and_gradients(nn.Conv2d, *shape, torch.float64)
    rounded = output_and_gradients(FourierConv2d, *shape, torch.float32, autocast=True)
    assert rounded[0].dtype == torch.bfloat16
    for ours, true in zip(rounded, exact, strict=True):
        assert (ours - true).norm() / true.norm() < torch.finfo(torch.bfloat16).eps
        assert ((ours * true).sum() / true.square().sum()).item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("training", [True, False])
def test_quick_dropout_drops_the_same_units(dtype, training):
    units, results = torch.randn(37, 501).to(dtype), []
    for kind in (QuickDropout, nn.Dropout):
        torch.manual_seed(3)
        layer = kind(0.5).train(training)
        results.append(layer(layer(units)))
    assert torch.equal(*results)


def blocks_by_fourier(model):
    return [name for name, layer in model.named_modules() if isinstance(layer, FourierConv2d)]


@pytest.mark.parametrize(
    ("settings", "precision", "matrix_unit", "blocks"),
    [
        ({"network": {"width": 0.5}}, "bfloat16", False, [3, 4, 5]),
        ({"network": {"width": 0.5}}, "bfloat16", True, []),
        ({"network": {"width": 0.5}}, "float32", False, []),
        ({"network": {"width": 0.5}, "training": {"batch_size": 16}}, "bfloat16", False, []),
        ({"network": {"width": 0.25}}, "bfloat16", False, []),
    ],
)
def test_it_is_taken_only_where_it_is_quicker(settings, precision, matrix_unit, blocks, monkeypatch):
    monkeypatch.setattr(cpu_layers, "has_matrix_unit", lambda: matrix_unit)
    learner = Learner(recipe(study("paper", **settings), "NoNorm", "cifar100"), 0, 10, CPU, precision)
    assert blocks_by_fourier(learner.model) == [f"block{block}.conv" for block in blocks]


@pytest.mark.parametrize("name", ["NoNorm", "DivisiveBatch"])
def test_a_step_of_the_whole_network_is_that_of_pytorchs_layers(name, monkeypatch):
    """In float64, where no unit crosses a threshold by rounding."""
    monkeypatch.setattr(cpu_layers, "has_matrix_unit", lambda: False)
    monkeypatch.setattr(cpu_layers, "is_quicker", lambda shape, _batch_size: shape.inputs > 3)
    settings, results = recipe(study("authors-code", network={"width": 0.125}), name, "cifar100"), []
    for precision, blocks in (("bfloat16", 4), ("float32", 0)):
        model = Learner(settings, 0, 10, CPU, precision, "plain").model.double()
        assert len(blocks_by_fourier(model)) == blocks
        logits = model(torch.randn(4, 3, 32, 32, dtype=torch.float64))
        results.append([logits, *torch.autograd.grad(logits.square().sum(), list(model.parameters()))])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("images", "inputs", "outputs"), [(1, 4, 1), (7, 132, 20), (16, 3100, 9)])
def test_a_quick_linear_layer_descends_as_sgd_does(images, inputs, outputs, threads, request):
    """With small whole numbers, whose sums are exact in any order."""
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    ours, theirs = QuickLinear(inputs, outputs), nn.Linear(inputs, outputs)
    optimizer = torch.optim.SGD([theirs.weight], lr=0.01, momentum=0.9, weight_decay=0.1)
    velocity = torch.zeros_like(ours.weight)
    for step in range(4):
        if step % 2 == 0:  # as a checkpoint does
            theirs.reset_parameters()
            ours.load_state_dict(theirs.state_dict())
        units, upstream = torch.randint(-9, 9, (images, inputs)).float(), torch.randint(-1, 2, (images, outputs))
        with torch.autocast("cpu", torch.bfloat16):
            output = ours(units)
            assert torch.equal(output, nn.functional.linear(units, ours.weight, ours.bias))
            ((output + theirs(units)) * upstream).sum().backward()
        ours.descend(velocity, 0.01, 0.9, 0.1)
        optimizer.step()
        optimizer.zero_grad()
        torch.testing.assert_close(ours.weight, theirs.weight)
        torch.testing.assert_close(velocity, optimizer.state[theirs.weight]["momentum_buffer"])


@pytest.mark.parametrize(("training", "layers"), [({}, 3), ({"momentum": 0}, 0)])
def test_a_learner_moves_its_quick_linear_layers_as_it_moves_the_others(training, layers, monkeypatch):
    monkeypatch.setattr(cpu_layers, "has_matrix_unit", lambda: False)
    settings, changes = recipe(study("paper", network={"width": 0.05}, training=training), "Batch", "cifar100"), []
    for large, expected in ((1, layers), (2**30, 0)):
        monkeypatch.setattr(cpu_layers, "LARGE_LAYER", large)
        learner = Learner(settings, 0, 10, CPU, "bfloat16")
        assert sum(isinstance(layer, QuickLinear) for layer in learner.model.modules()) == expected
        before = learner.model.hidden1.linear.weight.detach().clone()
        for epoch in (1, 31):
            learner.step(epoch, 0, torch.randn(8, 3, 32, 32), torch.arange(8))
        changes.append(learner.model.hidden1.linear.weight.detach() - before)
    assert (changes[0] - changes[1]).norm() < torch.finfo(torch.bfloat16).eps * changes[1].norm()
