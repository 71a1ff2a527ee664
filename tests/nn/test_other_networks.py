"""ResNet-18, VGG-11 and a user's network, and the operations that the analyses find in them."""

import pytest
import torch
import torchvision
from helpers import study
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from divnorm import DivisiveNorm, analysis
from divnorm.errors import UserError
from divnorm.networks.build import build_network
from divnorm.spec.resolve import recipe
from divnorm.tracing.operations import operations_of
from divnorm.workflow.costs import network_size


def recipe_of(model, part="cifar100", width=0.125):
    return recipe(study("paper", models={"Mine": model}, network={"width": width}), "Mine", part)


def built(model, part="cifar100", width=0.125, classes=10):
    return build_network(recipe_of(model, part, width).network, classes).eval()


def kinds(model, layer=None):
    return [step.kind for step in operations_of(model, torch.zeros(3, 3, 32, 32)) if layer in (None, step.layer)]


def test_with_batch_norm_alone_the_resnet_is_torchvisions():
    ours, theirs = (
        built({"network": "resnet18", "norms": ["batch"]}, "imagenet", 1),
        torchvision.models.resnet18(num_classes=10),
    )
    ours.load_state_dict(theirs.state_dict())
    images = torch.randn(1, 3, 64, 64)
    assert torch.equal(ours(images), theirs.eval()(images))


def test_with_batch_norm_alone_the_vgg_is_torchvisions():
    ours = built({"network": "vgg11", "norms": ["batch"]}, width=1)
    with torch.device("meta"):
        theirs = torchvision.models.vgg11_bn(init_weights=False)
    assert repr(ours.features) == repr(theirs.features) and ours(torch.zeros(1, 3, 32, 32)).shape == (1, 10)


@pytest.mark.parametrize("network", ["resnet18", "vgg11"])
@pytest.mark.parametrize(("part", "side"), [("cifar100", 32), ("imagenet", 224)])
def test_the_estimated_size_is_near_the_real_one(network, part, side):
    model = {"network": network, "norms": []}
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        real = built(model, part, 1, 100 if side == 32 else 1000)
        before = counter.get_total_flops()
        real(torch.zeros(1, 3, side, side))
    counted = sum(weight.numel() for weight in real.parameters()), counter.get_total_flops() - before
    assert network_size(recipe_of(model, part, 1))[:2] == pytest.approx(counted, rel=0.03)


@pytest.mark.parametrize(
    ("norms", "order"),
    [
        (["batch", "divisive"], "conv batch relu divisive"),
        (["divisive", "batch"], "conv relu divisive batch"),
        (["layer", "group", "square"], "conv layer group relu square"),
        ([], "conv relu"),
    ],
)
@pytest.mark.parametrize("network", ["resnet18", "vgg11"])
def test_where_the_normalizations_go(network, norms, order):
    assert [kind for kind in kinds(built({"network": network, "norms": norms}), 2) if kind != "pool"] == order.split()


def test_a_residual_block_has_the_layer_in_its_branch_alone_even_after_a_pass_was_cut_short():
    model = built({"network": "resnet18", "norms": [{"divisive": {"blocks": [1, 2]}}, "batch"]})
    layers = {path: layer for path, layer in model.named_modules() if isinstance(layer, DivisiveNorm)}
    assert list(layers) == ["relu.divisive", "layer1.0.relu.0.divisive", "layer1.1.relu.0.divisive"]
    block, maps, images = model.layer1[0], torch.randn(2, 8, 5, 5), torch.randn(2, 3, 32, 32)
    branch = block.relu[0].batch(block.relu[0].divisive(block.conv1(maps).relu()))
    assert torch.equal(block(maps), (block.bn2(block.conv2(branch)) + maps).relu())
    assert isinstance(block.bn2, nn.BatchNorm2d) and isinstance(model.layer2[0].downsample[1], nn.BatchNorm2d)
    whole = model(images)
    next(analysis.record_activations(model, images, operations=["layer1.0.relu.0.divisive"]))
    assert torch.equal(model(images), whole)


def test_alexnets_operations_are_the_children_of_its_blocks():
    model = built(["divisive", "own_parts:Wrapped", "group", {"divisive": {"blocks": 1}}])
    stages = [(name, stage) for name, stage in model.named_children() if name.startswith(("block", "hidden"))]
    expected = [
        (f"{name}.{child}", layer, child.removesuffix("_4"))
        for layer, (name, stage) in enumerate(stages, 1)
        for child, _ in stage.named_children()
        if child != "dropout"
    ]
    assert (
        operations_of(model, torch.zeros(3, 3, 32, 32)) == expected and ("block1.divisive_4", 1, "divisive") in expected
    )


def test_a_users_network_gets_the_layers_after_its_relus_on_maps():
    model = built({"network": "own_parts:Small", "norms": [{"divisive": {"blocks": 2}}]})
    assert kinds(model) == ["conv", "relu", "pool", "conv", "relu", "divisive", "linear", "relu"]
    assert model(torch.zeros(2, 3, 32, 32).to(memory_format=torch.channels_last)).shape == (2, 10)
    with pytest.raises(UserError, match=r"no nn\.ReLU module for divisive"):
        built({"network": "own_parts:Small", "norms": [{"divisive": {"blocks": 3}}]})
    with pytest.raises(UserError, match="fails on images of 224 x 224"):
        built({"network": "own_parts:Small", "norms": []}, "imagenet")


def test_without_activation_modules_each_convolution_is_a_layer():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3))
    assert [step.layer for step in operations_of(model, torch.zeros(3, 3, 8, 8))] == [1, 2]


def test_a_narrow_shortcut_is_the_same_convolution_and_survives_its_backward_pass():
    shortcut = built({"network": "resnet18", "norms": []}, width=0.05).layer2[0].downsample[0]
    maps = torch.randn(16, 4, 31, 32).to(memory_format=torch.channels_last).requires_grad_()
    shortcut.to(memory_format=torch.channels_last)(maps).sum().backward()
    torch.testing.assert_close(shortcut(maps), nn.functional.conv2d(maps.contiguous(), shortcut.weight, stride=2))
