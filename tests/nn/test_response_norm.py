"""The banded LRN of training on a GPU, against PyTorch's in float64. It is the same code on every device."""

import pytest
import torch
from torch import nn

from divnorm import hardware
from divnorm.nn import norms, response_norm
from divnorm.nn.norms import ExactResponseNorm

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def banded(size=5):
    response_norm.take_banded_path(layer := ExactResponseNorm(size, alpha=5e-4, k=2.0), DEVICE)
    return layer


def results(layer, maps, upstream):
    output = layer(maps := maps.detach().requires_grad_())
    return [each.detach().cpu().double() for each in (output, *torch.autograd.grad(output, maps, upstream))]


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(("size", "channels", "scale"), [(5, 24, 1), (5, 24, 100), (5, 2, 1e4), (4, 9, 100)])
def test_it_is_pytorchs_lrn_to_within_the_rounding_of_bfloat16(layout, size, channels, scale):
    maps, upstream = torch.randn(2, 3, channels, 4, 5, generator=torch.Generator().manual_seed(0))
    maps, upstream = (scale * maps).bfloat16().contiguous(memory_format=layout), upstream.bfloat16()
    with torch.autocast(DEVICE.type, torch.bfloat16):
        output, gradient = results(banded(size), maps.to(DEVICE), upstream.to(DEVICE))
    expected = results(nn.LocalResponseNorm(size, alpha=5e-4, k=2.0), maps.double(), upstream.double())
    torch.testing.assert_close(output, expected[0], rtol=2**-7, atol=0)
    assert (gradient - expected[1]).norm() < 2**-7 * expected[1].norm()


def test_a_divisor_of_two_and_a_little_keeps_the_little():
    """Here the pool moves the output by 0.1%, which rounding to bfloat16 keeps only on average."""
    maps = (4 * torch.rand(64, 32, 8, 8, generator=torch.Generator().manual_seed(0))).bfloat16()
    found = results(banded(), maps.to(DEVICE), torch.ones_like(maps, device=DEVICE))
    expected = results(nn.LocalResponseNorm(5, alpha=5e-4, k=2.0), maps.double(), torch.ones_like(maps).double())
    for result, wanted in zip(found, expected, strict=True):
        assert (result != wanted.bfloat16()).float().mean() < 0.01


@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_divergence_is_never_hidden(fault):
    maps = torch.ones(1, 8, 2, 2, dtype=torch.bfloat16, device=DEVICE)
    maps[0, 3] = fault
    assert all(each[0, 3].isnan().all() for each in results(banded(), maps, torch.ones_like(maps)))


def without_the_pools_gradient(ctx, d_b):
    return (d_b * ctx.saved_tensors[2]).bfloat16(), None, None, None, None


def refusal(*_):
    raise RuntimeError("no such kernel")


@pytest.mark.parametrize(
    ("owner", "name", "fault", "reason"),
    [
        (response_norm._Normalize, "backward", without_the_pools_gradient, "differ"),
        (response_norm._Normalize, "forward", refusal, "no such kernel"),
        (norms, "local_response_norm", lambda maps, *_: maps / 2**0.75, "differ"),
    ],
)
def test_a_product_that_fails_or_differs_from_the_layer_is_not_used(owner, name, fault, reason, monkeypatch, caplog):
    monkeypatch.setattr(owner, name, fault)
    monkeypatch.setattr(hardware, "take_banded_path", lambda layer, _: response_norm.take_banded_path(layer, DEVICE))
    layer = ExactResponseNorm(5, alpha=5e-4, k=2.0)
    hardware.speed_up_response_norms(layer, torch.device("cuda"), "bfloat16")
    assert type(layer) is ExactResponseNorm and "Slow path" in caplog.text and reason in caplog.text


@pytest.mark.parametrize(("device", "precision"), [("cpu", "bfloat16"), ("cuda", "float32"), ("cuda", "bfloat16")])
def test_only_bfloat16_on_a_gpu_takes_the_product(device, precision, monkeypatch):
    monkeypatch.setattr(hardware, "take_banded_path", lambda layer, _: response_norm.take_banded_path(layer, DEVICE))
    layer = ExactResponseNorm(5, alpha=5e-4, k=2.0)
    hardware.speed_up_response_norms(nn.Sequential(layer), torch.device(device), precision)
    assert (type(layer) is response_norm.BandedResponseNorm) == ((device, precision) == ("cuda", "bfloat16"))
