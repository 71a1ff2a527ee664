"""The single numbers that a network learns, and their columns in history.csv."""

from collections import Counter

from torch import Tensor, nn

from divnorm.nn.divisive import DivisiveNorm


def divisive_layers(model: nn.Module) -> dict[str, DivisiveNorm]:
    """By the start of their columns: `block1`, as in `block1_lam`, or the whole path if the block has several."""
    layers = {path: layer for path, layer in model.named_modules() if isinstance(layer, DivisiveNorm)}
    in_block = Counter(path.partition(".")[0] for path in layers)

    def column(path: str) -> str:
        block = path.partition(".")[0]
        return block if in_block[block] == 1 else path.removesuffix(".divisive").replace(".", "_")

    return {column(path): layer for path, layer in layers.items()}


def other_scalars(model: nn.Module) -> dict[str, Tensor]:
    """Each learned parameter of one element that is not a divisive layer's."""
    divisive = {each for layer in divisive_layers(model).values() for each in layer.parameters()}
    return {
        path.replace(".", "_") if "." in path else f"model_{path}": weight
        for path, weight in model.named_parameters()
        if weight.numel() == 1 and weight.requires_grad and weight not in divisive
    }
