"""The layer's variants against a loop over their definition."""

import math
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from divnorm import DivisiveNorm
from divnorm.nn.variants import grid

POOLS = ("line", "ring", "sheet", "cube", "all", "learned")
GRIDS = {1: ((1, 1), (1, 1, 1)), 5: ((1, 5), (1, 1, 5)), 8: ((2, 4), (2, 2, 2)), 12: ((3, 4), (2, 2, 3))}


def distance(pool, channels, one, other):
    if pool in ("line", "ring"):
        return min(abs(one - other), channels - abs(one - other) if pool == "ring" else math.inf)
    places = list(product(*map(range, GRIDS[channels][pool == "cube"])))
    return math.dist(places[one], places[other])


def by_definition(layer, a):
    _, channels, height, width = a.shape
    p, half = a.abs() ** layer.exponent, layer.surround // 2
    radius, output = math.ceil(8 * layer.lam.item()) // 2, torch.zeros_like(a)

    def weight(c, j):
        if layer.pool in ("all", "learned"):
            return layer.alpha / channels if layer.pool == "all" else layer.matrix[c, j]
        d = distance(layer.pool, channels, c, j)
        return layer.alpha / layer.lam * torch.exp(-d / layer.lam) * (d <= radius)

    weights = [[weight(c, j) for j in range(channels)] for c in range(channels)]
    for y, x in product(range(height), range(width)):
        local = p[:, :, max(0, y - half) : y + half + 1, max(0, x - half) : x + half + 1].mean(dim=(2, 3)).unbind(1)
        for c in range(channels):
            pooled = sum(weights[c][j] * local[j] for j in range(channels))
            output[:, c, y, x] = p[:, c, y, x] / (layer.k * (1 + pooled)) ** layer.beta
    return output


@pytest.mark.parametrize("pool", POOLS)
@given(
    channels=st.sampled_from(list(GRIDS)),
    lam=st.sampled_from([0.3, 0.5, 2.1]),
    exponent=st.sampled_from([0.5, 1, 2, 3.2]),
    surround=st.sampled_from([1, 3, 7]),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_outputs_and_gradients_follow_the_definition(pool, channels, lam, exponent, surround, layout):
    torch.manual_seed(channels)
    options = {"exponent": exponent, "pool": pool, "surround": surround, "channels": channels}
    layer = DivisiveNorm(lam, 0.7, 1.2, 1.5, dtype=torch.float64, **options)
    if pool == "learned":
        layer.matrix.data.uniform_(0.1, 1)  # not symmetric
    a, upstream = torch.randn(2, 2, channels, 2, 3, dtype=torch.float64)
    inputs = [a.contiguous(memory_format=layout).requires_grad_(), *(p for p in layer.parameters() if p.requires_grad)]
    found, expected = layer(inputs[0]), by_definition(layer, inputs[0])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, upstream) for each in (found, expected)))


def test_a_learned_pool_starts_as_the_line_and_is_used_bounded():
    a, learned = torch.rand(2, 30, 3, 3), DivisiveNorm(2, 0.5, pool="learned", channels=30)
    torch.testing.assert_close(learned(a), DivisiveNorm(2, 0.5)(a))
    learned.matrix.data.fill_(-1)
    torch.testing.assert_close(learned(a), a**2 / 10)
    learned(a).sum().backward()
    assert (learned.matrix.grad < 0).all()  # it can come back


@pytest.mark.parametrize("exponent", [0.5, 1, 1.5])
def test_the_zeros_of_a_relu_have_a_finite_gradient(exponent):
    a, layer = torch.tensor([[0.0, 2.0, 0.0]], requires_grad=True), DivisiveNorm(exponent=exponent)
    layer(a).sum().backward()
    assert a.grad[0, 0] == 0 and all(each.grad.isfinite().all() for each in (a, *layer.parameters()))


@pytest.mark.parametrize("path", ["plain", "banded", "fused"])
def test_only_what_is_named_learns_and_the_state_dict_stays(path):
    layer, usual, a = DivisiveNorm(learn=["k", "beta"], path=path), DivisiveNorm(path=path), torch.rand(2, 8, 3, 3)
    for each in (layer, usual):
        each(a).sum().backward()
    assert [name for name, each in layer.named_parameters() if each.grad is not None] == ["beta", "k"]
    assert layer.k.grad == usual.k.grad and list(layer.state_dict()) == ["lam", "alpha", "beta", "k"]


def test_a_variant_is_traced_and_keeps_its_inputs_type_and_layout():
    layer = DivisiveNorm(exponent=1.5, pool="cube", surround=3)
    a = torch.rand(2, 8, 4, 5).to(torch.bfloat16, memory_format=torch.channels_last)
    with torch.autocast("cpu"):
        output = layer(a)
    assert (output.dtype, output.stride()) == (a.dtype, a.stride())
    assert torch.equal(torch.fx.symbolic_trace(layer)(a), output)


def test_the_grids_of_the_papers_blocks():
    assert [grid(channels, 2) for channels in (64, 192, 384)] == [(8, 8), (12, 16), (16, 24)]
    assert [grid(channels, 3) for channels in (64, 192, 256)] == [(4, 4, 4), (4, 6, 8), (4, 8, 8)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exponent": 0}, "above 0"),
        ({"pool": "torus"}, "line, ring"),
        ({"surround": 2}, "odd"),
        ({"learn": ["lambda"]}, "not 'lambda'"),
        ({"pool": "learned"}, "needs the number of channels"),
        ({"pool": "learned", "channels": 3}, "made for 3 channels, and was given 4"),
        ({"channels": 0}, "at least 1"),
        ({"surround": 3}, r"\(N, C, H, W\)"),
        ({"pool": "ring", "path": "fused"}, "only for the paper's"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        DivisiveNorm(**options)(torch.ones(2, 4))
