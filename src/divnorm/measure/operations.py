"""The operations of an AlexNet that the analyses look at."""

from typing import NamedTuple

from torch import nn


class Operation(NamedTuple):
    operation: str  # its path in the model
    layer: int  # 1 to 5 are the blocks, 6 and 7 the hidden linear layers
    kind: str  # conv, relu, pool, linear, or a normalization's name


def operations_of(model: nn.Module) -> list[Operation]:
    """In order. Not dropout, the average pool or the logits."""
    layers = [(name, stage) for name, stage in model.named_children() if name.startswith(("block", "hidden"))]
    return [
        Operation(f"{name}.{kind}", layer, kind)
        for layer, (name, stage) in enumerate(layers, 1)
        for kind, _ in stage.named_children()
        if kind != "dropout"
    ]
