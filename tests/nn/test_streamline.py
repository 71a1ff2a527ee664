"""Against PyTorch's batch norm and max pool, in float64."""

import copy

import pytest
import torch
from torch import nn

from divnorm.networks import streamline

pytestmark = pytest.mark.xdist_group("fused")


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(streamline, "WORTH_FUSING", 0)


def both(maps, **settings):
    """For ours and for PyTorch's: the output, the gradients of the input and the weights, and what was tracked."""
    ours = nn.Sequential(nn.BatchNorm2d(maps.shape[1], **settings), nn.MaxPool2d(3, stride=2))
    for weights in ours.parameters():
        nn.init.normal_(weights)  # some reverse their channel's order
    theirs = copy.deepcopy(ours).double()
    streamline.absorb_pool(ours)
    assert isinstance(ours[1], nn.Identity)
    for block, given in ((ours, maps), (theirs, maps.double())):
        output = block(given.requires_grad_())
        upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(maps.dtype)
        gradients = torch.autograd.grad((output * upstream).sum(), [given, *block.parameters()])
        assert output.dtype == given.dtype
        yield [each.double() for each in (output, *gradients, *block.buffers(), block.eval()(given))]


@pytest.mark.parametrize("shape", [(3, 16, 32, 32), (2, 4, 15, 8), (5, 37, 3, 3), (1, 1, 4, 7)])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_it_is_batch_norm_and_then_the_pool(shape, layout):
    torch.manual_seed(0)
    torch.testing.assert_close(*both(torch.randn(shape).contiguous(memory_format=layout)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"momentum": None}, {"momentum": 0.5}, {"eps": 0.1}, {"affine": False}, {"track_running_stats": False}],
    ids=str,
)
def test_every_setting_of_a_users_own_batch_norm_holds(settings):
    torch.manual_seed(0)
    torch.testing.assert_close(*both(2 + torch.randn(3, 4, 9, 9), **settings), rtol=1e-4, atol=1e-4)


def test_in_bfloat16():
    torch.manual_seed(0)
    without_ties = (torch.rand(4, 24, 196).argsort() / 16).view(4, 24, 14, 14).bfloat16()
    torch.testing.assert_close(*both(without_ties), rtol=2**-7, atol=1e-4)


def test_a_large_mean_does_not_drown_the_variance():
    torch.manual_seed(0)
    ours, theirs = both(1000 + torch.randn(4, 8, 15, 15))
    torch.testing.assert_close(ours[4:6], theirs[4:6], rtol=1e-5, atol=0)


@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_divergence_is_never_hidden(fault):
    maps = torch.rand(2, 4, 8, 8)
    maps[1, 2, 7, 7] = fault  # in no window
    ours, _ = both(maps)
    assert ours[0][:, 2].isnan().all() and ours[0][:, 3].isfinite().all()
