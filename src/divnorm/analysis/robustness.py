"""Accuracy under Foolbox's attacks."""

import gc
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from divnorm.tracing.borrowing import UnmeasurableModelError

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
Wrapped = Any  # Foolbox's wrapper of a tensor, which is its `raw`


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
        return _of_ordinary_size(gradient.nan_to_num(0, 0, 0))


def _of_ordinary_size(gradient: Tensor) -> Tensor:
    """Scale each image's gradient by a power of two, which rounds nothing, so that its largest entry is 1 to 2.

    Foolbox's L2 steps shrink when the gradient's norm is below 1e-12, and vanish when its square overflows.
    """
    largest = gradient.abs().amax(dim=tuple(range(1, gradient.dim())), keepdim=True)
    return gradient / torch.where(largest > 0, largest / (2 * largest.frexp().mantissa), 1)


class _Amended:
    """Overrides of Foolbox's methods. The attacks stay the same, but neither the device nor rounding decides them."""

    def get_random_start(self, images: Wrapped, epsilon: float) -> Wrapped:
        return _on_the_host(super().get_random_start, images, epsilon)  # type: ignore[misc]

    def sample_noise(self, images: Wrapped) -> Wrapped:
        return _on_the_host(super().sample_noise, images)  # type: ignore[misc]

    def get_loss_fn(self, model: Any, labels: Wrapped) -> Callable[[Wrapped], Wrapped]:
        """The log odds against the label, whose softplus is Foolbox's cross-entropy.

        Their gradients point the same way, and a step uses only the direction. But where the model is sure of the
        label, the cross-entropy's gradient rounds to a wrong direction, and then to zero.
        """
        own = labels.raw[:, None]

        def log_odds(images: Wrapped) -> Wrapped:
            logits: Tensor = model(images).raw
            others = logits.scatter(1, own, -torch.inf).logsumexp(dim=1, keepdim=True)
            return type(images)((others - logits.gather(1, own)).sum())

        return log_odds


def _on_the_host(draw: Callable[..., Wrapped], images: Wrapped, *options: float) -> Wrapped:
    """From the same seed, a GPU would draw other numbers than a CPU."""
    drawn = draw(type(images)(images.raw.cpu()), *options)
    return type(images)(drawn.raw.to(images.raw.device))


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
    method = type("Attack", (_Amended, ATTACKS[name, norm]), {})
    usual = method()
    if name != "pgd" or steps is None:
        return usual
    return method(steps=steps, rel_stepsize=usual.rel_stepsize * usual.steps / steps)
