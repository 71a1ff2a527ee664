"""Measuring and recording leave the caller's model exactly as it was, whatever state the caller is in."""

import copy
import threading

import pytest
import torch
from helpers import as_folders, pictures
from torch import nn
from torch.nn.utils import parametrizations

import divnorm
from divnorm import analysis
from divnorm.errors import UserError

STANDARD = {"mean": [0.5] * 3, "std": [0.25] * 3}


class LowRank(nn.Linear):
    """Merges its change into the weights for evaluation, as LoRA does. Taking it out again leaves rounding errors."""

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.change, self.is_merged = nn.Parameter(torch.randn(outputs, inputs)), False

    def train(self, mode=True):
        if self.is_merged == mode:
            self.weight.data += self.change.data * (-1 if mode else 1)
            self.is_merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) if self.is_merged else super().forward(x) + x @ self.change.T


class Awkward(nn.Module):
    """It cannot be copied, and every pass changes it."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm, self.relu, self.head = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), LowRank(4, 4)
        self.lock, self.log, self.last = threading.Lock(), [], self.conv.weight * 2
        self.register_buffer("passes", torch.zeros(()))

    def forward(self, images):
        self.passes += 1
        self.log.append(len(images))
        self.last = self.relu(self.norm(self.conv(images)))
        return self.head(self.last.mean(dim=(2, 3)))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return as_folders(pictures(per_class=2), tmp_path_factory.mktemp("images"))


def attacked(model, images):
    return divnorm.measure(model, "attacks", images=images, settings={"points": 2, "steps": 1}, **STANDARD)


def lesion(checkpoint):
    checkpoint.model.conv.weight.zero_()
    parametrizations.weight_norm(checkpoint.model.head)
    checkpoint.model.relu = nn.Identity()
    checkpoint.model.norm.register_forward_hook(print)
    raise KeyboardInterrupt


def interrupted(model, _images):
    with pytest.raises(KeyboardInterrupt):
        divnorm.measure(model, lesion)


def recorded(model, _images):
    return list(analysis.record_activations(model, torch.ones(2, 3, 8, 8)))


def snapshot(model):
    """Every attribute by identity, and every tensor by value too."""
    attributes = [
        (type(module), name, id(value), copy.copy(value) if isinstance(value, list) else None)
        for module in model.modules()
        for holder in (vars(module), module._parameters, module._buffers, module._modules, module._forward_hooks)
        for name, value in holder.items()
    ]
    return attributes, [
        (each.tolist(), each.dtype, each.requires_grad) for each in model.state_dict(keep_vars=True).values()
    ]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("use", [attacked, interrupted, recorded])
def test_nothing_of_the_model_changes(use, training, images):
    model = Awkward().train(training)
    before = snapshot(model)
    use(model, images)
    assert snapshot(model) == before


def test_recording_between_a_pass_and_its_backward_pass_changes_no_gradient():
    gradients = []
    for between in (recorded, lambda *_: None):
        model = Awkward()
        loss = model(torch.randn(2, 3, 8, 8)).square().sum()
        between(model, None)
        loss.backward()
        gradients.append([each.grad for each in model.parameters()])
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_what_the_caller_has_turned_on_changes_no_number(mode, images):
    def gradient(checkpoint):
        batch = next(checkpoint.batches())[0].requires_grad_()
        return [{"size": torch.autograd.grad(checkpoint.model(batch).sum(), batch)[0].norm()}]

    usual = divnorm.measure(Awkward(), gradient, images=images, **STANDARD)
    with mode():
        assert divnorm.measure(Awkward(), gradient, images=images, **STANDARD).equals(usual)
    assert usual["size"][0] > 0


def test_a_measurement_can_hook_a_layer_of_a_compiled_model_that_has_run(images):
    def outputs(checkpoint):
        seen, (batch, _) = [], next(checkpoint.batches())
        checkpoint.model[1].register_forward_hook(lambda _module, _inputs, output: seen.append(output.mean()))
        checkpoint.model(batch)
        return {"mean": torch.stack(seen)}

    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval().requires_grad_(False)
    plain = divnorm.measure(model, outputs, images=images, **STANDARD)
    model.forward = torch.compile(model.forward, backend="eager")
    model(torch.zeros(8, 3, 32, 32))
    assert divnorm.measure(model, outputs, images=images, **STANDARD).equals(plain)
    assert list(recorded(model, None)[0]) == ["0", "1"]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_what_cannot_be_put_into_evaluation_mode_or_watched_is_refused(images):
    stubborn = Awkward()
    stubborn.norm.train = lambda _mode: None
    with pytest.raises(UserError, match="BatchNorm2d in the model stays in training mode"):
        attacked(stubborn, images)
    with pytest.raises(UserError, match="Conv2d is TorchScript"):
        attacked(nn.Sequential(torch.jit.script(nn.Conv2d(3, 4, 3))), images)
    assert stubborn.training and not stubborn.head.is_merged
