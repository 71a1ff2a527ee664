"""The fused paths against the plain one. Without a GPU, Triton's interpreter runs the CUDA kernels."""

import os
import subprocess
import sys
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint

from divnorm import DivisiveNorm
from divnorm.bench.tasks import LAUNCHES
from divnorm.nn.banded import divisive_banded
from divnorm.nn.bounds import bounded
from divnorm.nn.divisive import WORTH_FUSING, absorb_relus
from divnorm.nn.fused import choice, cpu
from divnorm.nn.fused.function import divisive_fused, load
from divnorm.nn.plain import divisive_plain

pytestmark = pytest.mark.xdist_group("fused")
GPU = torch.cuda.is_available()
PATHS = ["banded", "cpu", "cuda"]


def run(name, a, values, upstream, relu=False):
    """The output and the gradients of the input and of λ, α, β and k, as float64 on the CPU."""
    device = "cuda" if name == "cuda" and GPU else "cpu"
    if name == "plain":
        path, a, values = divisive_plain, a.double(), values.double()
    elif name == "banded":
        path = lambda a, *values: divisive_banded(a.float(), **bounded(*values)).to(a.dtype)  # noqa: E731
    else:
        kernels = cpu if name == "cpu" else cuda_kernels()
        path = lambda a, *values: divisive_fused(a, torch.stack(values), kernels=kernels, relu=relu)  # noqa: E731
    a, values = (each.to(device).detach().requires_grad_() for each in (a, values))
    b = path(a.relu() if relu and name in ("plain", "banded") else a, *values)
    assert (b.shape, b.dtype) == (a.shape, a.dtype)
    gradients = torch.autograd.grad((b * upstream.to(device)).sum(), (a, values))
    return [each.detach().cpu().double() for each in (b, *gradients)]


def cuda_kernels():
    pytest.importorskip("triton")
    return load("cuda")


def exact_products():
    """The cheaper products for bfloat16 input have tests of their own, and would hide small faults here."""
    return patch.object(cuda_kernels(), "_is_exact", lambda _: True)


def laid_out(a, layout):
    if layout == "channels last":
        return a.movedim(1, -1).contiguous().movedim(-1, 1)
    return torch.stack([a, a], dim=-1)[..., 1] if layout == "with gaps" else a


LAYOUTS = st.sampled_from(["contiguous", "channels last", "with gaps"])


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2**-7)])
@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 70), st.lists(st.integers(1, 6), max_size=3)),
    values=st.tuples(st.floats(0.05, 20), st.floats(0, 3, width=32), st.floats(0, 2.5, width=32), st.floats(0.002, 20)),
    layouts=st.tuples(LAYOUTS, LAYOUTS),
    relu=st.booleans(),
)
@example(shape=(2, 130, [7, 7]), values=(2.0, 1.0, 1.0, 1.0), layouts=("channels last", "contiguous"), relu=True)
@example(shape=(3, 24, [5, 7]), values=(2.0, 1.0, 1.0, 1.0), layouts=("channels last",) * 2, relu=True)
@example(shape=(1, 9, [2]), values=(0.25, 1.0, 1.0, 1.0), layouts=("contiguous", "contiguous"), relu=False)
@example(shape=(1, 9, [2]), values=(1e6, 3.0, 1.0, 1.0), layouts=("contiguous", "contiguous"), relu=False)
def test_agrees_with_the_plain_version(name, dtype, tolerance, shape, values, layouts, relu):
    torch.manual_seed(0)
    a, upstream = (3 * torch.randn(2, shape[0], shape[1], *shape[2])).to(dtype)
    a, upstream, values = laid_out(a, layouts[0]), laid_out(upstream.abs(), layouts[1]), torch.tensor(values)
    with exact_products() if name == "cuda" else nullcontext():
        (b, d_a, d_values), expected = run(name, a, values, upstream, relu), run("plain", a, values, upstream, relu)
    torch.testing.assert_close(b, expected[0], rtol=tolerance, atol=1e-30)
    # Gradients are differences of terms about this large, so rounding is judged against those.
    terms = upstream * expected[0]
    size = (2 * terms / a).nan_to_num(0).abs().max() * (1 + values[2])
    torch.testing.assert_close(d_a, expected[1], rtol=tolerance, atol=1e-5 * size)
    torch.testing.assert_close(d_values, expected[2], rtol=1e-4, atol=1e-5 * terms.sum() / min(1, values[0]))


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize("values", [(1.0, 1.0, 1.0, 0.5), (10.0, 0.1, 1.0, 10.0), (3.1, 2.0, 2.5, 2.0)], ids=str)
def test_the_cheaper_products_err_by_less_than_bfloat16_and_to_neither_side(layout, values, monkeypatch):
    """On float32 tensors, whose rounding hides nothing. Each of a product's factors is rounded by at most 2⁻¹¹."""
    monkeypatch.setattr(cuda_kernels(), "_is_exact", lambda _: False)
    a, upstream = 2 * torch.randn(2, 2, 96, 8, 8, generator=torch.Generator().manual_seed(0))
    a, upstream, values = laid_out(a, layout), upstream.abs(), torch.tensor(values)
    (b, d_a, d_values), expected = run("cuda", a, values, upstream), run("plain", a, values, upstream)
    errors = (b / expected[0] - 1) / values[2]
    assert 2**-16 < errors.abs().max() < 2**-10 and errors.mean().abs() < 2**-13
    assert (d_a - expected[1]).norm() < 2**-9 * expected[1].norm()
    torch.testing.assert_close(d_values, expected[2], rtol=2**-8, atol=0)


def test_a_gpus_own_nan_reaches_the_neighbours_in_the_cheaper_products(monkeypatch):
    """All the bits of its fraction are set, so rounding it up would carry into the sign."""
    monkeypatch.setattr(cuda_kernels(), "_is_exact", lambda _: False)
    a = torch.ones(1, 8, 1)
    a.view(torch.int32)[0, 3] = 0x7FFFFFFF
    assert run("cuda", a, torch.ones(4), torch.ones_like(a))[0][0, 4].isnan().all()


def test_the_check_of_first_use_covers_the_cheaper_products(monkeypatch):
    cuda, device = cuda_kernels(), torch.device("cuda" if GPU else "cpu")
    right = cuda._band
    monkeypatch.setattr(cuda, "_band", lambda a, values: right(a, values) * (1 if cuda._is_exact(a) else 1.03))
    passes = {
        dtype: choice.difference(partial(divisive_fused, kernels=cuda), device, dtype) <= most
        for dtype, most in choice.TOLERANCE.items()
    }
    assert passes == {torch.float32: True, torch.bfloat16: False}


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.parametrize("large", [1e3, 1e6, 1e12])
@pytest.mark.parametrize("lam", [0.3, 2.0, 10.0])
def test_a_large_activation_leaves_tiny_ones_exact(name, large, lam):
    torch.manual_seed(0)
    a = 1e-3 * (1 + torch.rand(3, 150, 1))
    a[0, 0], a[1, 70], a[2, -1] = large, large, large
    values, upstream = torch.tensor([lam, 0.1, 0.5, 2.0]), 1 + torch.rand(a.shape)
    for result, expected in zip(run(name, a, values, upstream), run("plain", a, values, upstream), strict=True):
        torch.testing.assert_close(result, expected, rtol=1e-4, atol=0)


@pytest.mark.filterwarnings("ignore:.*encountered in")
@pytest.mark.parametrize("name", [*PATHS, "plain"])
@pytest.mark.parametrize("where", ["nan input", "inf input", 0, 1, 2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_divergence_is_never_hidden(name, where, dtype):
    a, values = laid_out(torch.ones(1, 8, 9, dtype=dtype), "channels last"), torch.ones(4)
    if isinstance(where, str):
        a[0, 3] = float(where.split()[0])
    else:
        values[where] = torch.nan
    b, d_a, _ = run(name, a, values, torch.ones_like(a), relu=True)
    assert b[0, 3].isnan().all() and d_a[0, 3].isnan().all()


@pytest.mark.filterwarnings("ignore:.*encountered in")
@pytest.mark.parametrize("name", [*PATHS, "plain"])
@pytest.mark.parametrize("which", range(4))
@pytest.mark.parametrize("others", [(1.0, 0.0, 1.0, 1.0), (0.05, 1.0, 0.0, 1.0)], ids=["divisor 1", "exponent 0"])
def test_a_nan_parameter_makes_every_output_nan(name, which, others):
    a, values = torch.arange(6.0).view(1, 6, 1), torch.tensor(others)
    values[which] = torch.nan
    b, d_a, _ = run(name, a, values, torch.ones_like(a))
    assert b.isnan().all() and d_a.isnan().all()


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
def test_bfloat16_is_rounded_as_torch_rounds_it(layout):
    a, layer = torch.randn(4, 40, 50, generator=torch.Generator().manual_seed(0)).bfloat16(), DivisiveNorm(path="fused")
    a = laid_out(a, layout)
    assert torch.equal(layer(a), layer(a.float()).bfloat16())


def test_the_number_of_threads_changes_nothing_and_is_left_alone():
    code = """
import torch, divnorm
a, results = torch.randn(9, 20, 7, 7, requires_grad=True), []
for threads in (3, 1):
    torch.set_num_threads(threads)
    b = (layer := divnorm.DivisiveNorm(path="fused"))(a)
    results.append([b, *torch.autograd.grad(b, [a, *layer.parameters()], b.detach() + 1)])
    assert torch.get_num_threads() == threads
assert all(map(torch.equal, *results))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_cuda_kernels_compile_for_an_h100_without_spills(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    table = subprocess.check_output([sys.executable, Path(__file__).with_name("h100.py")], env=environment, text=True)
    rows = [line.split()[-2:] for line in table.splitlines()[1:]]
    assert len(rows) == 8 and all(int(registers) < 200 and spilled == "0" for registers, spilled in rows), table


def second_derivative(layer, a):
    (gradient,) = torch.autograd.grad(layer(layer(a)).square().sum(), a, create_graph=True)
    return torch.autograd.grad(gradient.square().sum(), [a, *layer.parameters()])


def gradients(b, a):
    return b, torch.autograd.grad(b.float().square().sum(), a)


def dual(layer, a):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(layer(torch.autograd.forward_ad.make_dual(a, a))).tangent


def under_autocast(layer, a):
    with torch.autocast("cpu", torch.bfloat16):
        b = layer(a)
    return gradients(b, a)


def saved_elsewhere(layer, a):
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda saved: saved):
        return gradients(layer(laid_out(a, "channels last")), a)


USES = {
    "second derivatives": second_derivative,
    "compile": lambda layer, a: gradients(torch.compile(layer, backend="aot_eager", fullgraph=True)(a), a),
    "export": lambda layer, a: torch.export.export(layer, (a,)).module()(2 * a),
    "autocast": under_autocast,
    "float16": lambda layer, a: layer(a.half()),
    "float64": lambda layer, a: gradients(layer(a.double()), a),
    "vmap": lambda layer, a: torch.func.vmap(torch.func.grad(lambda one: layer(one[None]).sum()))(a),
    "jacobian": lambda layer, a: torch.autograd.functional.jacobian(layer, a, vectorize=True),
    "forward mode": dual,
    "checkpoint": lambda layer, a: gradients(checkpoint(layer, a, use_reentrant=False), a),
    "hooks on saved tensors": saved_elsewhere,
    "inference mode": lambda layer, a: torch.inference_mode()(layer)(a),
    "in place afterwards": lambda layer, a: gradients(layer(a).add_(1), a),
    "frozen": lambda layer, a: gradients(layer.requires_grad_(False)(a), a),
    "empty": lambda layer, a: layer(a[:0]),
}


@pytest.fixture
def first_use():
    yield [cached.cache_clear() for cached in (choice._checked, choice._say_once)]
    choice._checked.cache_clear()


@pytest.mark.parametrize("use", USES)
def test_the_module_works_wherever_the_banded_one_does(use, first_use):
    a = (1 + torch.rand(2, 6, 3, generator=torch.Generator().manual_seed(0))).requires_grad_()
    fused, banded = (USES[use](DivisiveNorm(1.0, 0.5, 1.0, 1.0, path=path), a) for path in ("fused", "banded"))
    torch.testing.assert_close(fused, banded, **({} if use == "float16" else {"rtol": 1e-4, "atol": 1e-6}))


@pytest.mark.parametrize(
    ("path", "size", "fused"), [("auto", WORTH_FUSING, True), ("auto", 8, False), ("banded", WORTH_FUSING, False)]
)
def test_only_the_fused_path_keeps_just_its_input(path, size, fused):
    a, kept = torch.rand(size // 8, 8, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None):
        DivisiveNorm(path=path)(a)
    assert ([each.data_ptr() for each in kept if each.numel() >= size] == [a.data_ptr()]) == fused


@pytest.mark.parametrize("path", ["fused", "banded"])
@pytest.mark.parametrize("use", [second_derivative, under_autocast])
def test_a_layer_that_absorbed_its_relu_computes_the_same(path, use):
    apart, joined = (torch.nn.Sequential(torch.nn.ReLU(), DivisiveNorm(1.0, 0.5, 1.0, 1.0, path=path)) for _ in "12")
    absorb_relus(joined)
    a = torch.randn(2, 6, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert isinstance(joined[0], torch.nn.Identity) and joined.state_dict().keys() == apart.state_dict().keys()
    torch.testing.assert_close(use(joined, a), use(apart, a))


@pytest.mark.parametrize("name", ["cpu", "cuda"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("which", range(4))
def test_values_below_their_bounds_act_as_on_the_banded_path(name, sign, which):
    a, values = torch.rand(2, 6, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([1.0, 0.5, 1.0, 1.0])
    values[which] = -1
    fused, banded = (run(path, a, values, torch.full_like(a, sign)) for path in (name, "banded"))
    torch.testing.assert_close(fused, banded, rtol=1e-4, atol=1e-5)


def wrong_gradient(*arguments, right=cpu.backward):
    d_a, d_values = right(*arguments)
    return d_a, d_values * torch.tensor([1.01, 1, 1, 1])


def missing(_device_type):
    raise ImportError("No module named 'numba'")


@pytest.mark.parametrize(
    ("owner", "name", "fault", "reason"),
    [
        (choice, "load", missing, "No module named 'numba'"),
        (cpu, "backward", wrong_gradient, "differ from the plain"),
        (cpu, "forward", lambda a, *_: a * torch.nan, "by nan"),
    ],
)
def test_kernels_that_are_missing_or_wrong_are_not_used(owner, name, fault, reason, first_use, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    a = torch.rand(WORTH_FUSING // 8, 8)
    with warnings.catch_warnings(record=True, action="always") as said:
        results = [DivisiveNorm()(a) for _ in range(2)]
    assert [reason in str(each.message) for each in said] == [True]
    assert torch.equal(results[1], DivisiveNorm(path="banded")(a))
    with pytest.raises(RuntimeError, match=reason):
        DivisiveNorm(path="fused")(a)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_cuda_kernels_pass_the_check_of_first_use(dtype):
    path = partial(divisive_fused, kernels=cuda_kernels())
    assert choice.difference(path, torch.device("cuda" if GPU else "cpu"), dtype) <= choice.TOLERANCE[dtype]


def test_the_benchmark_counts_the_kernels_that_are_launched(monkeypatch):
    kernels, launched = cuda_kernels().kernels, []
    kind = type(kernels.forward)
    monkeypatch.setattr(kind, "run", lambda kernel, *_, **__: launched.append(kernel))
    a, values = torch.ones(2, 3, requires_grad=True), torch.ones(4)
    b = divisive_fused(a, values, kernels=cuda_kernels())
    assert len(launched) == LAUNCHES["divnorm::forward"]
    b.sum().backward()
    assert len(launched) == sum(LAUNCHES.values())


@pytest.mark.skipif(not GPU, reason="no GPU")
def test_on_a_gpu_the_host_never_waits():
    layer, a = DivisiveNorm(path="fused").cuda(), torch.rand(8, 64, 9, 9, device="cuda")
    layer(a)
    torch.cuda.set_sync_debug_mode("error")
    try:
        layer(a).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert layer.k.grad < 0


def test_an_unknown_path_is_refused():
    with pytest.raises(ValueError, match="auto, fused, banded, plain"):
        DivisiveNorm(path="fast")
