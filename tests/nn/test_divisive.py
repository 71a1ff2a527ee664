from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from divnorm import DivisiveNorm
from divnorm.nn.banded import divisive_banded
from divnorm.nn.plain import divisive_plain

CASES = np.load(Path(__file__).parents[1] / "reference/layer/cases.npz")
NAMES = ("lam", "alpha", "beta", "k")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def through_module(a, *values, path="auto"):
    return torch.func.functional_call(DivisiveNorm(path=path), dict(zip(NAMES, values, strict=True)), a)


def fused(a, *values):
    return through_module(a, *values, path="fused")


def with_gradients(path, a, values, upstream):
    a, values = a.clone().requires_grad_(), values.clone().requires_grad_()
    output = path(a, *values)
    return output, *torch.autograd.grad(output, (a, values), upstream)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-5), (torch.float32, 1e-4)])
@pytest.mark.parametrize("path", [divisive_plain, divisive_banded, through_module, fused])
@pytest.mark.parametrize("case", CASES["names"])
def test_matches_the_authors_layer(case, path, dtype, tolerance, layout, device):
    a, values, upstream = (
        torch.tensor(CASES[f"{case}_{part}"], dtype=dtype, device=device) for part in ("input", "params", "upstream")
    )
    results = with_gradients(path, a.contiguous(memory_format=layout), values, upstream)
    for result, part in zip(results, ("output", "grad_input", "grad_params"), strict=True):
        expected = CASES[f"{case}_{part}"]
        assert np.abs(result.detach().cpu().numpy() - expected).max() <= tolerance * np.abs(expected).max()


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 24), st.lists(st.integers(1, 4), max_size=3)),
    values=st.tuples(st.floats(0.06, 12), st.floats(0, 3), st.floats(0, 2.5), st.floats(0.002, 20)),
    transposed=st.booleans(),
)
def test_agrees_with_the_plain_version_on_any_shape(shape, values, transposed):
    torch.manual_seed(0)
    a, upstream = torch.randn(2, shape[0], shape[1], *shape[2], dtype=torch.float64) * 3
    if transposed:
        a = a.transpose(0, 1).contiguous().transpose(0, 1)
    values = torch.tensor(values, dtype=torch.float64)
    torch.testing.assert_close(
        with_gradients(through_module, a, values, upstream),
        with_gradients(divisive_plain, a, values, upstream),
    )


def test_second_derivatives_are_right():
    torch.manual_seed(0)
    values = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (0.7, 0.3, 1.2, 2.0)]
    a = torch.randn(2, 5, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(through_module, (a, *values))


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam, torch.optim.RMSprop])
def test_parameters_stay_in_range_and_come_back(optimizer):
    layer = DivisiveNorm(lam=1, alpha=1, beta=1, k=1)
    steps = optimizer(layer.parameters(), lr=0.5)

    def push(direction, times):
        for _ in range(times):
            steps.zero_grad()
            (direction * sum(layer.bounded().values())).backward()
            steps.step()
            assert layer(torch.rand(2, 6, 3)).isfinite().all()
        return [value.item() for value in layer.bounded().values()]

    assert push(+1, 20) == pytest.approx([0.05, 0, 0, 0.001])
    assert min(push(-1, 40)) > 0.1


def test_a_value_below_its_bound_is_not_pushed_further():
    layer = DivisiveNorm()
    layer.alpha.data.fill_(-1)
    a = torch.rand(2, 6, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.grad(layer(a).sum(), layer.alpha)[0] < 0
    assert torch.autograd.grad(-layer(a).sum(), layer.alpha)[0] == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_neither_overflows_nor_miscounts_channels(dtype):
    a = (torch.rand(2, 384, 2, generator=torch.Generator().manual_seed(0)) * 1000).to(dtype)
    layer = DivisiveNorm(lam=1.0)
    expected = divisive_plain(a.double(), *(value.double() for value in layer.parameters()))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(layer(a), expected.to(dtype))


def test_never_reads_a_value_back_to_the_host():
    layer = DivisiveNorm().to("meta")  # a meta tensor has no values to read
    layer(torch.empty(2, 8, 3, 3, device="meta")).sum().backward()
    assert layer.lam.grad.shape == ()


def test_applies_no_relu_and_takes_an_empty_batch():
    a = torch.rand(2, 5, 3)
    assert torch.equal(DivisiveNorm()(-a), DivisiveNorm()(a))
    assert DivisiveNorm()(a[:0]).shape == (0, 5, 3)


@pytest.mark.parametrize("values", [{"lam": 0}, {"alpha": -1}, {"beta": float("nan")}, {"k": float("inf")}])
def test_refuses_initial_values_out_of_range(values):
    with pytest.raises(ValueError, match=next(iter(values))):
        DivisiveNorm(**values)


@pytest.mark.parametrize("a", [torch.ones(3), torch.ones(2, 3, dtype=torch.int64)])
def test_refuses_input_that_is_not_a_batch_of_floats(a):
    with pytest.raises(ValueError, match=r"\(N, C"):
        DivisiveNorm()(a)
