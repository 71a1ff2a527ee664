"""One small network, written in many ways. Each must give the plain twin's numbers, or be refused with a reason."""

import copy
import random
from collections import OrderedDict

import numpy as np
import pytest
import torch
from helpers import as_folders, pictures
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

import divnorm
from divnorm.data.loose import packed_split
from divnorm.errors import UserError
from divnorm.tracing.layers import ACTIVATIONS
from divnorm.tracing.operations import operations_of

STANDARD = {"mean": [0.4] * 3, "std": [0.3] * 3}


class Own(nn.Module):
    """A module of a class that the package cannot know."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


class Chain(nn.Module):
    """Calls modules and plain functions in turn."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.parts = nn.ModuleList(step for step in steps if isinstance(step, nn.Module))

    def forward(self, x):
        for step in self.steps:
            x = step(x)
        return x


class NormWithActivation(nn.BatchNorm2d):
    def __init__(self, norm, after):
        super().__init__(norm.num_features)
        self.load_state_dict(norm.state_dict())
        self.after = Chain(after)

    def forward(self, x):
        return self.after(super().forward(x))


class Unchained(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)


def wrapped(module):
    inner = module.forward
    module.forward = lambda x: inner(x)
    return module


def pruned(conv):
    return prune.identity(conv, "weight")


def padded_apart(conv):
    conv.padding = (0, 0)
    return [nn.ZeroPad2d(1), conv]


def as_function(conv):
    return Own(lambda own, x: F.conv2d(x, own.filters, own.shift, padding=1), filters=conv.weight, shift=conv.bias)


def as_convolution(linear):
    conv = nn.Conv2d(linear.in_features, linear.out_features, 1)
    conv.load_state_dict({"weight": linear.weight[..., None, None], "bias": linear.bias})
    return [lambda x: x[..., None, None], conv]


def with_tokens_first(step):
    return [lambda x: x.transpose(0, 1), step, lambda x: x.transpose(0, 1)]


# For each part of the network, its ways. The first is the plain one.
WAYS = {
    "conv": {
        "plain": lambda conv: [conv],
        "pruned": lambda conv: [pruned(conv)],
        "parametrized": lambda conv: [parametrizations.weight_norm(conv)],
        "wrapped": lambda conv: [wrapped(conv)],
        "padded apart": padded_apart,
        "a function": lambda conv: [as_function(conv)],
        "called past its hooks": lambda conv: [Own(lambda own, x: own.conv.forward(x), conv=conv)],
    },
    "activation": {
        "plain": lambda: [nn.SiLU()],
        "in place": lambda: [nn.SiLU(inplace=True), nn.Dropout()],
        "a function": lambda: [F.silu],
        "a class of its own": lambda: [Own(lambda _, x: F.silu(x))],
        "a formula": lambda: [Own(lambda _, x: x / (1 + (-x).exp()))],
        "a formula with a part": lambda: [Own(lambda own, x: x * own.gate(x), gate=nn.Sigmoid())],
        "before a module that does nothing": lambda: [nn.SiLU(), Own(lambda _, x: x.clone())],
        "a loose product": lambda: [lambda x: x * x.sigmoid()],
        "a loose quotient": lambda: [lambda x: x / (1 + (-x).exp())],
        "images second": lambda: with_tokens_first(nn.SiLU()),
        "images folded": lambda: [lambda x: F.silu(x.reshape(-1, 2)).reshape(x.shape)],
    },
    "norm": {
        "plain": lambda norm, after: [norm, *after],
        "holding its activation": lambda norm, after: [NormWithActivation(norm, after)],
        "wrapped": lambda norm, after: [wrapped(norm), *after],
        "in a plain list": lambda norm, after: [Own(lambda own, x: own.listed[0](x), listed=[norm]), *after],
    },
    "pool": {
        "plain": lambda: [nn.MaxPool2d(2)],
        "a function": lambda: [lambda x: F.max_pool2d(x, 2)],
        "adaptive": lambda: [nn.AdaptiveMaxPool2d(16)],
        "a formula": lambda: [Own(lambda _, x: x.unfold(2, 2, 2).unfold(3, 2, 2).amax(dim=(4, 5)))],
    },
    "global pool": {
        "plain": lambda: [nn.AdaptiveAvgPool2d(1), nn.Flatten()],
        "a function": lambda: [lambda x: x.mean(dim=(2, 3))],
        "a wide window": lambda: [nn.AvgPool2d(16), Own(lambda _, x: x.view(len(x), -1))],
        "a class of its own": lambda: [Own(lambda _, x: x.mean(dim=(2, 3)))],
    },
    "head": {
        "plain": lambda linear: [linear],
        "a convolution": as_convolution,
        "log probabilities": lambda linear: [linear, nn.LogSoftmax(dim=1)],
        "a tuple": lambda linear: [linear, lambda x: (x, x.sum())],
        "a dictionary": lambda linear: [linear, lambda x: {"features": 2 * x, "logits": x}],
        "probabilities": lambda linear: [linear, nn.Softmax(dim=1)],
        "a sigmoid": lambda linear: [linear, torch.sigmoid],
        "two vectors": lambda linear: [linear, lambda x: (-x, x)],
        "no gradient": lambda linear: [linear, torch.detach],
    },
    "whole": {
        "plain": Chain,
        "wrapped": lambda steps: wrapped(Chain(steps)),
        "nested": lambda steps: nn.Sequential(OrderedDict(body=Chain(steps[:2]), rest=Chain(steps[2:]))),
        "train() returns nothing": lambda steps: Unchained(Chain(steps)),
        "compiled": lambda steps: torch.compile(Chain(steps), backend="eager"),
        "double precision": lambda steps: Chain(steps).double(),
    },
}
# The only refusals that are allowed: by way, the measurements and their words.
REFUSALS = {
    "a loose product": (("gini", "activity", "correlation"), r"mul\(\)"),
    "a loose quotient": (("gini", "activity", "correlation"), r"exp\(\)"),
    "images second": (("gini", "activity"), "first axis"),
    "images folded": (("gini", "activity"), "first axis"),
    "probabilities": (("attacks",), "probabilities"),
    "a sigmoid": (("attacks",), "probabilities"),
    "two vectors": (("attacks",), "logits"),
    "no gradient": (("attacks",), "gradients"),
}
PLAIN = dict.fromkeys(WAYS, "plain")


def network(ways):
    torch.manual_seed(0)
    first, second, norm = nn.Conv2d(3, 6, 3, padding=1), nn.Conv2d(6, 8, 3, padding=1), nn.BatchNorm2d(6)
    norm.running_mean.normal_(0, 0.3)
    hidden, logits = nn.Linear(8, 10), nn.Linear(10, 4)
    hidden.weight.data *= 20  # or every image would get the same class
    logits.bias.data.zero_()
    make = {part: WAYS[part][way] for part, way in ways.items()}
    return make["whole"](
        [
            *make["conv"](first),
            *make["norm"](norm, make["activation"]()),
            *make["pool"](),
            *make["conv"](second),
            *make["activation"](),
            *make["global pool"](),
            hidden,
            nn.ReLU(),
            *make["head"](logits),
        ]
    )


def measured(model, name, images):
    """The numbers of a measurement's table, without the names, which differ."""
    settings = {"norms": ["linf"], "points": 3, "steps": 2} if name == "attacks" else {}
    table = divnorm.measure(model, name, images=images, settings=settings, **STANDARD)
    if name == "gini":  # a pool over whole maps has a row, unless it is the adaptive average pool
        table = table.query("kind != 'pool' or layer == 1")
        table = table.assign(is_activation=table.kind.isin(ACTIVATIONS).astype(int))
    return table.select_dtypes("number").astype(float)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    return packed_split(as_folders(pictures(per_class=2), folder / "source"), "validation", None, folder)


@pytest.fixture(scope="module")
def twins(images):
    tables = {name: measured(network(PLAIN), name, images) for name in ("gini", "activity", "correlation", "attacks")}
    assert list(tables["gini"].layer) == [1, 1, 1, 1, 2, 2, 3, 3] and tables["attacks"].accuracy.nunique() > 1
    return tables


def each_way_alone():
    return [PLAIN | {part: way} for part, ways in WAYS.items() for way in list(ways)[1:]]


def mixtures(count):
    choose = random.Random(0).choice
    measurable = {part: [way for way in ways if way not in REFUSALS] for part, ways in WAYS.items()}
    # double() does not reach a module in a plain list, so that network would not run for its author either.
    measurable["whole"].remove("double precision")
    return [{part: choose(ways) for part, ways in measurable.items()} for _ in range(count)]


@pytest.mark.parametrize(
    "ways",
    [*each_way_alone(), *mixtures(20)],
    ids=lambda ways: ", ".join(f"{part}: {way}" for part, way in ways.items() if way != "plain"),
)
def test_it_gives_the_numbers_of_its_plain_twin_or_is_refused(ways, images, twins):
    model = network(ways)
    before = copy.deepcopy(model.state_dict())
    refused, words = next((REFUSALS[way] for way in ways.values() if way in REFUSALS), ((), None))
    for name, twin in twins.items():
        if name in refused:
            with pytest.raises(UserError, match=words):
                measured(model, name, images)
        else:
            np.testing.assert_allclose(measured(model, name, images), twin, atol=1e-5, err_msg=name)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(module.training for module in model.modules())


def rows(model, side=8):
    return [tuple(step) for step in operations_of(model, torch.zeros(3, 3, side, side))]


def test_what_follows_a_global_pool_is_not_the_layers_output():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.BatchNorm1d(4))
    assert rows(model) == [("0", 1, "conv"), ("1", 1, "relu"), ("2", 1, "pool"), ("4", 2, "batch")]


def test_a_normalization_of_ones_own_is_one_operation_and_no_activation():
    def divide(own, x):
        return x / (1 + F.conv2d(x**2, own.pool))

    norm = Own(divide, pool=nn.Parameter(torch.ones(4, 4, 1, 1)))
    assert rows(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), norm))[2:] == [("2", 1, "own")]
    with_a_part = Own(lambda own, x: x / (1 + own.pool(x)), pool=nn.Conv2d(4, 4, 1))
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), with_a_part)
    with pytest.raises(ValueError, match="operation_kind"):
        rows(model)
    with_a_part.operation_kind = "mine"
    assert rows(model)[2:] == [("2", 1, "mine")]


def test_what_works_on_positions_alone_is_no_layer():
    """Three positions, as many as the images of the pass."""
    positions = nn.Sequential(nn.Linear(2, 4), nn.ReLU())
    shift = Own(lambda own, x: x + 1 + own.positions(torch.ones(3, 2)).sum(), positions=positions)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), shift, nn.ReLU())
    assert rows(model) == [("0", 1, "conv"), ("1", 1, "own"), ("2", 1, "relu")]


def test_a_model_that_takes_one_image_at_a_time_is_refused():
    model = Own(lambda own, x: torch.cat([own.conv(image[None]) for image in x]), conv=nn.Conv2d(3, 4, 3))
    with pytest.raises(ValueError, match="conv#3 cannot be measured image by image"):
        rows(model)


def test_filters_are_those_that_were_applied():
    conv = prune.l1_unstructured(nn.Conv2d(3, 4, 3), "weight", 0.5)
    conv.weight_orig.data *= 2  # as an optimizer's step does, which leaves `conv.weight` behind
    table = divnorm.measure(nn.Sequential(conv), "filters")
    np.testing.assert_array_equal(table.weight, (conv.weight_orig * conv.weight_mask).detach().flatten())


def test_a_transformers_block_is_one_layer():
    from timm.models.vision_transformer import VisionTransformer

    found = rows(VisionTransformer(img_size=8, patch_size=4, embed_dim=8, depth=3, num_heads=2, num_classes=4))
    assert [layer for _, layer, kind in found if kind == "gelu"] == [1, 2, 3]
    assert [kind for _, _, kind in found].count("layer") == 7
