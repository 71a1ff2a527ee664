"""The arithmetic of the recorded runs that trained in bfloat16 on a processor without it."""

import runpy

import pytest
import torch
from helpers import ROOT
from torch.nn import functional

from divnorm.networks import hardware

PRODUCTS = {
    "convolution": (lambda *factors: functional.conv2d(*factors), [(2, 3, 5, 5), (4, 3, 3, 3), (4,)]),
    "linear": (lambda *factors: functional.linear(*factors), [(8, 20), (6, 20), (6,)]),
    "matrix": (lambda left, right: left @ right, [(8, 9), (9, 36)]),
}


@pytest.fixture(autouse=True)
def emulation(monkeypatch):
    replaced = (functional, "conv2d"), (functional, "linear"), (torch.Tensor, "__matmul__"), (hardware, "has_bfloat16")
    for owner, name in replaced:
        monkeypatch.setattr(owner, name, getattr(owner, name))  # so that it is put back
    runpy.run_path(ROOT / "results/recorded/long/emulated_bfloat16/sitecustomize.py")


def integers(shape, seed):
    """bfloat16 must round many of these, and float32 sums their products exactly, in any order."""
    return torch.randint(-500, 500, shape, generator=torch.Generator().manual_seed(seed)).float()


def both_passes(product, factors, *, autocast):
    factors = [factor.clone().requires_grad_() for factor in factors]
    with torch.autocast("cpu", torch.bfloat16, autocast):
        output = product(*factors)
    return output, *torch.autograd.grad(output, factors, integers(output.shape, seed=9).bfloat16().to(output.dtype))


@pytest.mark.parametrize(("product", "shapes"), PRODUCTS.values(), ids=PRODUCTS)
def test_only_the_factors_and_the_results_are_rounded(product, shapes):
    factors = [integers(shape, seed) for seed, shape in enumerate(shapes)]
    exact = both_passes(product, [factor.bfloat16().double() for factor in factors], autocast=False)
    for emulated, expected in zip(both_passes(product, factors, autocast=True), exact, strict=True):
        assert torch.equal(emulated.double(), expected.bfloat16().double())


@pytest.mark.parametrize(("product", "shapes"), PRODUCTS.values(), ids=PRODUCTS)
def test_measurements_stay_in_float32(product, shapes):
    factors = [integers(shape, seed) for seed, shape in enumerate(shapes)]
    assert torch.equal(product(*factors).double(), product(*(factor.double() for factor in factors)))
