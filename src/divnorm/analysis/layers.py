"""The layers of a network and their operations, by name. Figures use this too, so it needs no torch."""

from collections.abc import Iterable
from typing import NamedTuple

# The kinds of operation that the analyses take for a layer's ReLU.
ACTIVATIONS = ("relu", "leakyrelu", "relu6", "prelu", "elu", "gelu", "silu", "mish", "hardswish", "tanh")


class Operation(NamedTuple):
    operation: str  # its path in the model
    layer: int  # in AlexNet, 1 to 5 are the blocks, and 6 and 7 the hidden linear layers
    kind: str  # conv, relu, pool, linear, or a normalization's name


def layer_outputs(operations: Iterable[Operation]) -> list[Operation]:
    """Of each layer, the last of its ReLU and normalizations."""
    return list({step.layer: step for step in operations if step.kind != "pool"}.values())
