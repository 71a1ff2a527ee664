import gc

import numpy as np
import pytest
import scipy.stats
import torch
from pretend_cuda import CUDA, pretend_cuda
from torch import nn

from divnorm.analysis.robustness import ATTACKS, attack, foolbox

SHAPE = (3, 8, 8)
SETTINGS = {"steps": None, "seed": 0}
GRADIENT_ATTACKS = [(name, norm) for name, norm in ATTACKS if name != "noise"]


@pytest.fixture
def linear():
    """Two classes either side of the plane w · (x − 0.5) = 0."""
    w = torch.randn(192, generator=torch.Generator().manual_seed(0))
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 2)).eval().requires_grad_(False)
    model[1].weight.copy_(torch.stack([w, -w]))
    model[1].bias.copy_(-0.5 * model[1].weight.sum(dim=1))
    return model, w


def at_margins(w, margins):
    return (0.5 + margins[:, None] * w / w.dot(w)).view(-1, *SHAPE), torch.zeros(len(margins), dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "norm", "steps", "slack"),
    [
        ("fgsm", "l2", None, 0.001),
        ("fgsm", "linf", None, 0.001),
        ("pgd", "l2", None, 0.2),
        ("pgd", "l2", 5, 0.2),
        ("pgd", "linf", None, 0.2),
    ],
)
def test_a_linear_classifier_falls_at_its_known_distance(name, norm, steps, slack, linear):
    """The smallest step is the margin over the dual norm of w. No attack can beat it; PGD starts at random."""
    model, w = linear
    reach = 0.02 * w.norm(2 if norm == "l2" else 1)
    images, labels = at_margins(w, reach * torch.tensor([-0.5, 0.1, 1 - slack, 1.001, 2]))
    outcome = attack(model, images, labels, name=name, norm=norm, epsilon=0.02, steps=steps, seed=0)
    assert outcome.correct.tolist() == [False, False, False, True, True]
    assert not outcome.invalid.any() and not outcome.zero_gradient.any()
    assert attack(model, images, labels, name=name, norm=norm, epsilon=0, **SETTINGS).correct.tolist() == [
        False
    ] + 4 * [True]


def test_noise_has_the_stated_sigma_and_is_seeded(linear):
    model, w = linear
    sigma = 0.5 / np.sqrt(192)
    images, labels = at_margins(w, torch.full((4000,), sigma * w.norm()))  # one σ from the plane
    first, again, other = (
        attack(model, images, labels, name="noise", norm="l2", epsilon=0.5, steps=None, seed=seed).correct
        for seed in (0, 0, 1)
    )
    assert first.float().mean().item() == pytest.approx(scipy.stats.norm.cdf(1), abs=0.02)
    assert torch.equal(first, again) and not torch.equal(first, other)


class Root(nn.Module):
    def forward(self, images):
        return images + 0 * images.sqrt()  # the gradient is NaN where a pixel is 0


@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_gradients_that_are_not_finite_are_flagged(norm, linear):
    model, w = linear
    images, labels = at_margins(w, torch.ones(2))
    images[1, 0, 0, 0] = 0
    outcome = attack(
        nn.Sequential(Root(), model).eval(), images, labels, name="fgsm", norm=norm, epsilon=0.1, **SETTINGS
    )
    assert outcome.invalid.tolist() == [False, True]


@pytest.mark.parametrize(("name", "norm"), GRADIENT_ATTACKS)
@pytest.mark.parametrize("scale", [1e-30, 1e-15, 100, 300, 1e4, 1e25])
def test_the_scale_of_the_logits_makes_no_model_robust(name, norm, scale, linear):
    """Small scales give tiny gradients. Large scales saturate the softmax, and then overflow the gradient's norm."""
    model, w = linear
    for values in model.parameters():
        values[0] *= scale
        values[1] = 0  # so that only the label's own logit shows the way
    reach = 0.02 * w.norm(2 if norm == "l2" else 1)
    images, labels = at_margins(w, reach * torch.tensor([0.1, 0.8, 1.01]))
    outcome = attack(model, images, labels, name=name, norm=norm, epsilon=0.02, **SETTINGS)
    assert outcome.correct.tolist() == [False, False, True]
    assert not outcome.invalid.any() and not outcome.zero_gradient.any()


def test_a_zero_gradient_is_flagged(linear):
    model, w = linear
    images, labels = at_margins(w, torch.ones(2))
    images[1] = 0.1
    outcome = attack(
        nn.Sequential(nn.Threshold(0.2, 0), model).eval(), images, labels, name="fgsm", norm="l2", epsilon=1, **SETTINGS
    )
    assert outcome.zero_gradient.tolist() == [False, True]


@pytest.fixture
def smooth():
    """A network of five classes, images and labels, and a list of the batches that the network is given."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 16), nn.Tanh(), nn.Linear(16, 5)).eval().requires_grad_(False)
    given = []
    model.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0].detach()))
    return model, torch.rand(10, *SHAPE), torch.arange(10) % 5, given


@pytest.mark.parametrize(("name", "norm"), ATTACKS)
def test_on_an_ordinary_network_the_images_are_those_of_plain_foolbox(name, norm, smooth):
    model, images, labels, given = smooth
    attack(model, images, labels, name=name, norm=norm, epsilon=0.1, steps=None, seed=3)
    ours = given[-1]
    torch.manual_seed(3)
    _, expected, _ = ATTACKS[name, norm]()(foolbox.PyTorchModel(model, (0, 1), "cpu"), images, labels, epsilons=0.1)
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize(("name", "norm"), ATTACKS)
def test_a_gpu_gets_the_images_that_a_cpu_gets(name, norm, smooth, monkeypatch):
    model, images, labels, given = smooth
    options = {"name": name, "norm": norm, "epsilon": 0.1, "steps": 2, "seed": 0}
    attack(model, images, labels, **options)
    expected = given[-1]

    def with_other_numbers_on_a_gpu(draw):
        return lambda *args, **kwargs: (
            draw(*args, **kwargs).flip(0) if kwargs["device"] == CUDA else draw(*args, **kwargs)
        )

    for draw in ("rand", "randn"):
        monkeypatch.setattr(torch, draw, with_other_numbers_on_a_gpu(getattr(torch, draw)))
    with pretend_cuda():
        attack(model.to(CUDA), images.to(CUDA), labels.to(CUDA), **options)
        assert given[-1].is_cuda
        found = given[-1].cpu()
    torch.testing.assert_close(found, expected)


def test_the_steps_of_an_attack_leave_no_batches_behind():
    model, images = (
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 11 * 13, 5)).eval(),
        torch.rand(7, 3, 11, 13),
    )
    gc.disable()  # so that no collection happens to come just in time
    try:
        attack(model, images, torch.zeros(7), name="pgd", norm="l2", epsilon=1.0, steps=50, seed=0)
        assert sum(type(each) is torch.Tensor and each.shape == images.shape for each in gc.get_objects()) < 5
    finally:
        gc.enable()
