"""Whether two runs have the same built-in layers, by their probes. networks/probe.py computes a probe."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from divnorm.nn.architecture import BUILT_IN_NETWORKS, BUILT_IN_NORMS
from divnorm.spec.recipe import NetworkRecipe

# For each layer, a few numbers that sum up its outputs and gradients at fixed weights.
LayerProbe = dict[str, list[float]]
# The numbers are logarithms and ratios. Rounding moves them by about a millionth.
TOLERANCE = 1e-4
# The `probe` of every layer of release 0.2.0, and the hash of the latest `code` that is known to give that probe.
ORIGINAL_LAYERS = Path(__file__).with_name("original_layers.json")


def layers_in(recipe: NetworkRecipe) -> set[str]:
    """The names that its built-in layers have in a probe. The network that holds them counts as one more.

    >>> own = dict(layout="cifar100", width=1, second_filter=3, conv_init="he", linear_init="he")
    >>> sorted(layers_in(NetworkRecipe(norms=("divisive", "my:Norm"), options=({"pool": "ring"}, {}), **own)))
    ['alexnet layout=cifar100', 'divisive pool=ring']
    """
    if recipe.pretrained:
        return set()
    names = {f"{recipe.network} layout={recipe.layout}"} if recipe.network in BUILT_IN_NETWORKS else set()
    for norm, options in zip(recipe.norms, recipe.options or [{}] * len(recipe.norms), strict=True):
        names |= divisive_names(options) if norm == "divisive" else {norm} & set(BUILT_IN_NORMS)
    return names


def divisive_names(options: Mapping[str, Any]) -> set[str]:
    """The variants have code of their own. All other exponents share one name, and so do all surrounds."""
    names = {
        f"divisive {name}" for name, usual in (("exponent", 2), ("surround", 1)) if options.get(name, usual) != usual
    }
    names |= {f"divisive pool={options['pool']}"} if options.get("pool", "line") != "line" else set()
    return names or {"divisive"}


def agree(one: list[float], other: list[float]) -> bool:
    return all(abs(first - second) <= TOLERANCE for first, second in zip(one, other, strict=True))


@cache
def original_layers() -> dict[str, Any]:
    return dict(json.loads(ORIGINAL_LAYERS.read_bytes()))
