"""The layer and the networks in PyTorch's tools. What a tool gives is compared with ordinary calls and autograd."""

import copy
import io
import warnings
from functools import partial

import pytest
import torch
from helpers import ROOT, study
from torch import func, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torchvision.models import resnet18
from torchvision.models.feature_extraction import create_feature_extractor

from divnorm import DivisiveNorm
from divnorm.networks.build import build_network
from divnorm.nn.architecture import BUILT_IN_NORMS
from divnorm.spec.resolve import network_recipe

pytestmark = pytest.mark.xdist_group("fused")
CLOSE = {"rtol": 1e-3, "atol": 1e-4}


@pytest.fixture
def network():
    """With every normalization there is."""
    torch.manual_seed(0)
    settings = study("demo", models={"All": list(BUILT_IN_NORMS)}, network={"width": 0.02})
    return build_network(network_recipe(settings, "All", "cifar100"), 5).eval().to(memory_format=torch.channels_last)


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return DivisiveNorm(1.1, 0.5, 1.2, 2.0, path="fused")


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_layer_exports_with_every_size_free(layer, layout):
    sizes = {place: torch.export.Dim(f"size{place}") for place in range(4)}
    example = torch.randn(2, 3, 4, 5).contiguous(memory_format=layout)
    exported, a = torch.export.export(layer, (example,), dynamic_shapes=(sizes,)).module(), torch.randn(3, 9, 2, 6)
    results = [(b := each(a), torch.autograd.grad(b.sum(), list(each.parameters()))) for each in (exported, layer)]
    torch.testing.assert_close(*results, **CLOSE)


def test_a_network_runs_in_onnx_at_any_batch_size(network):
    runtime = pytest.importorskip("onnxruntime")
    first_block, images = network.block1, torch.randn(5, 3, 32, 32)
    program = torch.export.export(first_block, (images[:2],), dynamic_shapes=({0: torch.export.Dim("batch")},))
    with warnings.catch_warnings(action="ignore"):
        model = torch.onnx.export(program, verbose=False).model_proto
    session = runtime.InferenceSession(model.SerializeToString())
    (found,) = session.run(None, {session.get_inputs()[0].name: images.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), first_block(images), **CLOSE)


def test_fx_traces_a_network_and_extracts_its_features(network):
    images, saved = torch.randn(3, 3, 32, 32), io.BytesIO()
    torch.save(torch.fx.symbolic_trace(network), saved)
    saved.seek(0)
    assert torch.equal(torch.fx.symbolic_trace(torch.load(saved, weights_only=False))(images), network(images))
    features = create_feature_extractor(network, ["block1.divisive"])(images)
    assert torch.equal(features["block1.divisive"], network.block1[:3](images))


def test_a_trace_of_real_tensors_holds_the_kernels(layer):
    a = torch.randn(2, 6, 3, requires_grad=True)
    traced = make_fx(layer)(torch.ones(2, 6, 3))
    torch.testing.assert_close(*((b := each(a), torch.autograd.grad(b.sum(), a)) for each in (traced, layer)))


def test_a_layer_made_without_values_gets_its_own():
    with torch.device("meta"):
        on_meta = DivisiveNorm(3.0, 0.25, 2.0, 4.0)
    skipped = nn.utils.skip_init(DivisiveNorm, 3.0, 0.25, 2.0, 4.0, dtype=torch.float64)
    for each in (on_meta.to_empty(device="cpu"), skipped):
        each.reset_parameters()
        assert [value.item() for value in each.parameters()] == [3.0, 0.25, 2.0, 4.0]
    assert skipped.k.dtype == torch.float64


def test_a_network_runs_on_the_meta_device(network):
    network.to("meta").train()(torch.empty(2, 3, 32, 32, device="meta")).sum().backward()
    assert "DivisiveNorm()" in repr(network) and all(each.grad.is_meta for each in network.parameters())


def _summed(function):
    return lambda x: function(x).sum()


autograd = torch.autograd.functional
TRANSFORMS = {  # each with the same done by autograd
    "grad": (lambda f, x: func.grad(_summed(f))(x), lambda f, x: autograd.jacobian(_summed(f), x)),
    "jacrev": (lambda f, x: func.jacrev(f)(x), autograd.jacobian),
    "jacfwd": (lambda f, x: func.jacfwd(f)(x), autograd.jacobian),
    "hessian": (lambda f, x: func.hessian(_summed(f))(x), lambda f, x: autograd.hessian(_summed(f), x)),
    "linearize": (
        lambda f, x: func.linearize(f, x)[1](x),
        lambda f, x: autograd.jacobian(f, x).flatten(3) @ x.flatten(),
    ),
    "functionalize": (lambda f, x: func.functionalize(f)(x), lambda f, x: f(x)),
    "vmap": (lambda f, x: func.vmap(f)(torch.stack([x, 2 * x])), lambda f, x: torch.stack([f(x), f(2 * x)])),
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("over", ["input", "parameters", "neither"])
def test_every_transform_of_torch_func(layer, transform, over):
    a, values = torch.randn(2, 4, 1), torch.stack(list(layer.parameters())).detach()

    def of_parameters(values):
        return func.functional_call(layer, dict(zip(["lam", "alpha", "beta", "k"], values, strict=True)), a)

    function, x = {"input": (layer, a), "parameters": (of_parameters, values), "neither": (lambda x: x * layer(a), a)}[
        over
    ]
    torch.testing.assert_close(*(way(function, x) for way in TRANSFORMS[transform]), **CLOSE)


def test_a_network_works_in_bfloat16(network):
    images = torch.randn(3, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    found, expected = copy.deepcopy(network).bfloat16().block1(images.bfloat16()), network.block1(images)
    assert found.dtype == torch.bfloat16 and (found - expected).norm() < 0.02 * expected.norm()


def test_lrn_keeps_a_small_divisor_in_bfloat16(network):
    a = torch.linspace(3, 8, 100).bfloat16().view(-1, 1, 1, 1).expand(-1, 5, 1, 1)
    expected = a[:, 2].double() / (2 + 5e-4 * a[:, 2].double() ** 2) ** 0.75
    assert torch.equal(network.block1.lrn(a)[:, 2], expected.bfloat16())


def test_nothing_private_of_torch_is_called():
    assert not [path for path in (ROOT / "src").rglob("*.py") if "torch._C" in path.read_text()]


def test_a_network_that_passes_its_channels_first_is_told_what_to_pass():
    for norm_layer in (DivisiveNorm, partial(DivisiveNorm, k=1.0)):
        with pytest.raises(TypeError, match="Write channels=64 or lam=64"):
            resnet18(norm_layer=norm_layer)
    with torch.device("meta"):
        model = resnet18(norm_layer=lambda channels: DivisiveNorm(channels=channels))
        assert model(torch.empty(2, 3, 32, 32)).shape == (2, 1000)
    assert [each.lam.item() for each in (DivisiveNorm(lam=3), DivisiveNorm(3.0), DivisiveNorm(3, 1))] == [3, 3, 3]


VARIANTS = [{}, {"path": "plain"}, {"path": "fused"}, {"exponent": 1.5, "surround": 3}]
VARIANTS += [{"pool": pool} for pool in ("ring", "sheet", "all", "learned")]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_stated_channels_are_not_confused_with_tokens_or_rows(options):
    layer = DivisiveNorm(channels=6, **options)
    for call in (layer, layer.pool_term, torch.fx.symbolic_trace(layer)):
        for shape in [(2, 5, 6), (6, 5, 5), (2, 5, 5, 6)]:  # tokens; an image without a batch; channels last
            with pytest.raises(ValueError, match="made for 6 channels, and was given 5"):
                call(torch.ones(shape))


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("size", [0, 2])
def test_gradients_by_sample(options, size):
    """Private training draws each image by chance, so a batch may be empty."""
    layer, batch = DivisiveNorm(1.0, channels=6, **options), torch.rand(size, 1, 6, 3, 3)
    learned = {name: each for name, each in layer.named_parameters() if each.requires_grad}
    gradient = func.grad(lambda values, a: func.functional_call(layer, values, a).sum())
    found = func.vmap(gradient, in_dims=(None, 0))(learned, batch)
    assert [each.shape for each in found.values()] == [(size, *each.shape) for each in learned.values()]
    for place, a in enumerate(batch):
        expected = torch.autograd.grad(layer(a).sum(), list(learned.values()))
        torch.testing.assert_close([each[place] for each in found.values()], expected, **CLOSE)
