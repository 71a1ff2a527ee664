import itertools

import pytest
import torch
from helpers import study
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from divnorm import build_model
from divnorm.networks.build import build_network
from divnorm.networks.initial_weights import calibrate
from divnorm.networks.streamline import streamline
from divnorm.nn.architecture import BUILT_IN_NORMS
from divnorm.spec.resolve import network_recipe
from divnorm.spec.study import PAPER_MODELS


def outputs(model, images, kind):
    seen = []
    for layer in model.modules():
        if isinstance(layer, kind):
            layer.register_forward_hook(lambda _layer, _inputs, output: seen.append(output))
    model(images)
    return seen


def network(base, model, part, **settings):
    return build_network(network_recipe(study(base, **settings), model, part), 10)


@pytest.mark.parametrize(
    ("name", "dataset", "count"),
    [
        ("NoNorm", "cifar100", 57_195_428),
        ("Batch", "cifar100", 57_197_732),
        ("DivisiveBatch", "cifar100", 57_197_752),
        ("NoNorm", "imagenet", 61_985_128),
    ],
)
def test_parameter_counts(name, dataset, count):
    with torch.device("meta"):
        assert sum(weights.numel() for weights in build_model(name, dataset).parameters()) == count


@pytest.mark.parametrize("name", PAPER_MODELS)
@pytest.mark.parametrize(
    ("dataset", "size", "maps"),
    [("cifar100", 32, [32, 15, 7, 7, 7]), ("imagenet", 224, [54, 26, 12, 12, 12])],
)
def test_map_sizes_at_an_odd_width(name, dataset, size, maps):
    model = build_model(name, dataset, num_classes=7, width=0.07)
    *convolutions, _, _, logits = outputs(model, torch.randn(2, 3, size, size), nn.Conv2d | nn.Linear)
    assert [output.shape[-1] for output in convolutions] == maps
    assert logits.shape == (2, 7)


@pytest.mark.parametrize("norms", list(itertools.permutations(BUILT_IN_NORMS, 2)))
def test_normalizations_come_in_the_order_given(norms):
    model = network("demo", "Mine", "cifar100", models={"Mine": list(norms)}, network={"width": 0.02})
    assert [name for name, _ in model.block1.named_children()] == ["conv", "relu", *norms, "pool"]
    assert model(torch.randn(2, 3, 32, 32)).isfinite().all()


def test_a_normalization_by_import_path():
    model = network("demo", "Mine", "cifar100", models={"Mine": ["torch.nn:PReLU"]})
    assert model.block3[2].num_parameters == model.block3.conv.out_channels
    with pytest.raises(ValueError, match=r"torch\.nn:Missing"):
        network("demo", "Mine", "cifar100", models={"Mine": ["torch.nn:Missing"]})


def test_lrn_is_krizhevskys_formula_in_two_blocks():
    model = build_model("LRN", "imagenet", width=0.1)
    assert [name for name, _ in model.named_modules() if name.endswith("lrn")] == ["block1.lrn", "block2.lrn"]
    a = 100 * torch.rand(1, 8, 1, 1)
    torch.testing.assert_close(model.block1.lrn(a)[0, 3], a[0, 3] / (2 + 1e-4 * (a[0, 1:6] ** 2).sum()) ** 0.75)


def test_initial_values_and_weights_are_those_of_the_paper_study():
    torch.manual_seed(0)
    alone, combined = (build_model(name, "cifar100", width=0.25) for name in ("divisive", "DivisiveGroup"))
    assert [value.item() for value in alone.block5.divisive.parameters()] == pytest.approx([1, 1, 1, 0.5])
    assert [value.item() for value in combined.block5.divisive.parameters()] == pytest.approx([10, 0.1, 1, 10])
    assert combined.block2.group.num_groups == 4
    assert alone.block3.conv.weight.std().item() == pytest.approx((2 / (48 * 9)) ** 0.5, rel=0.02)
    assert not alone.block3.conv.bias.any()
    assert alone.hidden2.linear.weight.abs().max().item() == pytest.approx(1024**-0.5, rel=0.01)


def test_the_authors_code_differs_where_it_should():
    small = {"network": {"width": 0.125}}
    filters = {
        (model, part): network("authors-code", model, part, **small).block2.conv.kernel_size[0]
        for model in ("NoNorm", "Batch")
        for part in ("cifar100", "imagenet")
    }
    assert list(filters.values()) == [5, 5, 3, 5]
    model = network("authors-code", "DivisiveBatch", "imagenet", **small)
    assert (model.block2.divisive.beta, model.block3.divisive.beta, model.block3.divisive.lam) == (1, 1.5, 20)
    assert network("authors-code", "Group", "cifar100", **small).block3.group.num_groups == 48 // 4


def test_calibration_sets_each_layers_spread():
    torch.manual_seed(0)
    model, images = build_model("Divisive", "cifar100", width=0.1), torch.randn(8, 3, 32, 32)
    calibrate(model, images)
    assert all(module.training for module in model.modules())
    spreads = [output.std().item() for output in outputs(model.eval(), images, nn.Conv2d | nn.Linear)]
    assert spreads == pytest.approx([3, 3, 3, 3, 3, 1, 1, 0.1], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "DivisveBatch"}, "DivisiveBatch"),
        ({"dataset": "cifar10"}, "cifar100"),
        ({"width": 0}, "width"),
    ],
)
def test_build_model_names_what_is_wrong(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_model(**{"name": "Batch", "dataset": "cifar100", **arguments})


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_layer_norm_is_torchs_in_any_layout(layout):
    torch.manual_seed(0)
    ours, theirs = build_model("Layer", "cifar100", width=0.05).block3.layer, nn.LayerNorm([20, 7, 7], eps=1e-12)
    for weights in theirs.parameters():
        nn.init.normal_(weights)
    ours.load_state_dict(theirs.state_dict())
    maps = torch.randn(3, 20, 7, 7).contiguous(memory_format=layout)
    assert ours(maps).is_contiguous(memory_format=layout)
    torch.testing.assert_close(ours(maps), theirs(maps))


@pytest.mark.parametrize(("dataset", "size"), [("cifar100", 32), ("imagenet", 224)])
@pytest.mark.parametrize("name", ["Batch", "DivisiveBatch"])
def test_a_streamlined_network_computes_the_same(name, dataset, size):
    results = []
    for change in (streamline, lambda _model: None):
        torch.manual_seed(0)
        change(model := build_model(name, dataset, width=0.05).to(memory_format=torch.channels_last))
        logits = model(torch.randn(4, 3, size, size).to(memory_format=torch.channels_last))
        results.append([logits, model.state_dict(), torch.autograd.grad(logits[:, 0].sum(), model.block1.conv.weight)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this torch has no autocast for CUDA")
@pytest.mark.parametrize("name", ["Group", "Layer"])
def test_on_a_gpu_a_norm_makes_no_float32_copy_and_keeps_the_layout(name):
    """Fake tensors have no values, and go through CUDA's own rules of autocast."""
    norm, copies = build_model(name, "cifar100", width=0.05).block3[2], []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            results = func(*args, **(kwargs or {}))
            copies.extend(
                each.dtype for each in tree_leaves(results) if getattr(each, "shape", ()) and each.numel() == 2940
            )
            return results

    with FakeTensorMode(), torch.no_grad():
        weights = {key: torch.empty(value.shape, device="cuda") for key, value in norm.named_parameters()}
        maps = torch.empty(3, 20, 7, 7, device="cuda", dtype=torch.bfloat16, memory_format=torch.channels_last)
        torch.set_autocast_enabled("cuda", True)
        try:
            assert nn.functional.group_norm(maps, 4).dtype == torch.float32
            with Watching():
                result = torch.func.functional_call(norm, weights, maps)
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert set(copies) == {torch.bfloat16} and result.stride() == maps.stride()
