import gc

import numpy as np
import pytest
import scipy.stats
import torch
from torch import nn

from divnorm.analysis.robustness import attack

SHAPE = (3, 8, 8)
SETTINGS = {"steps": None, "seed": 0}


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


def test_a_saturated_softmax_is_flagged(linear):
    model, w = linear
    images, labels = at_margins(w, torch.tensor([0.001, 10]))
    for values in model.parameters():
        values *= 100
    outcome = attack(model, images, labels, name="fgsm", norm="l2", epsilon=5, **SETTINGS)
    assert outcome.zero_gradient.tolist() == [False, True]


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
