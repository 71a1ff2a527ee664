"""The layers of a network and their operations, by name. Figures use this too, so it needs no torch."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# The kinds of operation that the analyses take for a layer's ReLU. The last stands for any other.
ACTIVATIONS = (
    *("relu", "leakyrelu", "relu6", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish", "hardswish", "softplus"),
    *("tanh", "hardtanh", "sigmoid", "activation"),
)
# By the names of torch's functions, less their underscores.
_KINDS_OF_FUNCTIONS = {
    **{name: name for name in (*ACTIVATIONS, "linear")},
    **{f"conv{transposed}{axes}d": "conv" for transposed in ("", "transpose") for axes in (1, 2, 3)},
    **{f"{name}norm": name for name in ("batch", "group", "layer", "instance", "rms")},
    **dict.fromkeys(("maxpool2d", "avgpool2d"), "pool"),
    "localresponsenorm": "lrn",
}


class Operation(NamedTuple):
    operation: str  # a module's path in the model, or a function that a module calls, as in `block1.relu()`
    layer: int  # in AlexNet, 1 to 5 are the blocks, and 6 and 7 the hidden linear layers
    kind: str  # conv, relu, pool, linear, or a normalization's name


def kind_of_function(function: Callable[..., Any]) -> str | None:
    return _KINDS_OF_FUNCTIONS.get(function.__name__.replace("_", ""))


def layer_outputs(operations: Iterable[Operation]) -> list[Operation]:
    """Of each layer, the last of its ReLU and normalizations."""
    return list({step.layer: step for step in operations if step.kind != "pool"}.values())
