"""Accuracy under Foolbox's attacks."""

import gc
import os
import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from divnorm.analysis.borrowing import UnmeasurableModelError

os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # or importing Foolbox fails where there is no git
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # it uses an old path into SciPy
    import foolbox

ATTACKS = {
    ("pgd", "l2"): foolbox.attacks.L2ProjectedGradientDescentAttack,
    ("pgd", "linf"): foolbox.attacks.LinfProjectedGradientDescentAttack,
    ("fgsm", "l2"): foolbox.attacks.L2FastGradientAttack,
    ("fgsm", "linf"): foolbox.attacks.LinfFastGradientAttack,
    ("noise", "l2"): foolbox.attacks.L2AdditiveGaussianNoiseAttack,
}


class Outcome(NamedTuple):
    """One boolean for each image."""

    correct: Tensor  # on the perturbed image, whatever the clean prediction was
    invalid: Tensor  # a gradient or an output was not finite, so `correct` means nothing
    zero_gradient: Tensor  # at some step; the attack then stands still, which flatters the model


class _Watched(nn.Module):
    """Notes bad gradients. NaN would pass for success under L2, and for robustness under L∞."""

    def __init__(self, model: nn.Module, labels: Tensor) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self.invalid = torch.zeros_like(labels, dtype=torch.bool)
        self.zero_gradient = torch.zeros_like(self.invalid)

    def forward(self, images: Tensor) -> Tensor:
        gc.collect(1)  # each step of an L2 attack leaves two batches in a cycle, and gigabytes would pile up
        if images.requires_grad:
            images.register_hook(self._inspect)
        logits: Tensor = self.model(images)
        if images.requires_grad and not logits.requires_grad:
            raise UnmeasurableModelError(
                "Attacks need gradients, and the model turns them off or detaches its outputs."
            )
        self.invalid |= ~logits.isfinite().all(dim=1)
        return logits

    def _inspect(self, gradient: Tensor) -> Tensor:
        self.invalid |= ~gradient.flatten(1).isfinite().all(dim=1)
        self.zero_gradient |= ~gradient.flatten(1).any(dim=1)
        return gradient.nan_to_num(0, 0, 0)


def attack(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    *,
    name: str,
    norm: str,
    epsilon: float,
    steps: int | None,
    seed: int,
) -> Outcome:
    """Perturb `images` in [0, 1] by at most `epsilon`, a norm over the whole image. `model` standardises them.

    `steps` replaces Foolbox's number of PGD steps; their size changes so that together they reach as far.
    """
    watched, labels = _Watched(model, labels), labels.long()
    if epsilon == 0:
        with torch.no_grad():
            return Outcome(watched(images).argmax(dim=1) == labels, watched.invalid, watched.zero_gradient)
    wrapped = foolbox.PyTorchModel(watched, bounds=(0, 1), device=images.device)
    with torch.random.fork_rng(devices=[images.device] if images.is_cuda else []):
        torch.manual_seed(seed)
        _, _, success = _method(name, norm, steps)(wrapped, images, labels, epsilons=epsilon)
    return Outcome(~success, watched.invalid, watched.zero_gradient)


def _method(name: str, norm: str, steps: int | None) -> Any:
    usual = ATTACKS[name, norm]()
    if name != "pgd" or steps is None:
        return usual
    return ATTACKS[name, norm](steps=steps, rel_stepsize=usual.rel_stepsize * usual.steps / steps)
