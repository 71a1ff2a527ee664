"""The edits that turn a trained network into a lesioned one."""

from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor, nn

from divnorm.errors import UserError
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.variants import pool_weights
from divnorm.spec.lesions import POOL_LESIONS
from divnorm.spec.recipe import LesionRecipe


@torch.no_grad()
def apply_lesion(model: nn.Module, lesion: LesionRecipe, seed: int) -> None:
    """Changes a network on the host in place. The random generators are left as they were."""
    if lesion.edit not in POOL_LESIONS:
        _call_users_edit(model, lesion.edit, seed)
        return
    layers = [layer for layer in model.modules() if isinstance(layer, DivisiveNorm) and "block" in vars(layer)]
    chosen = {number: layer for number, layer in enumerate(layers) if layer.block in (lesion.blocks or [layer.block])}
    if not chosen or set(lesion.blocks or ()) - {layer.block for layer in layers}:
        raise UserError(
            f"The lesion `{lesion.edit}` names a block in which the network has no divisive layer. Check its `blocks`."
        )
    for number, layer in chosen.items():
        # A layer's order does not depend on which other layers are lesioned.
        weights = lesioned_weights(weights_of_pool(layer), lesion.edit, np.random.default_rng([seed, number]))
        layer.pool, layer.matrix = "learned", nn.Parameter(weights.to(layer.k.dtype))


def weights_of_pool(layer: DivisiveNorm) -> Tensor:
    """In float64. Row c has the weight of each channel in the pool of channel c."""
    assert layer.channels
    values = layer.bounded()
    if layer.pool == "learned":
        return layer.matrix.double().clamp(min=0)
    if layer.pool == "all":
        return (values["alpha"].double() / layer.channels).expand(layer.channels, layer.channels)
    return pool_weights(layer.pool, layer.channels, values["lam"], values["alpha"]).double()


def lesioned_weights(weights: Tensor, edit: str, rng: np.random.Generator) -> Tensor:
    """
    >>> weights = torch.tensor([[4.0, 2, 0], [1, 4, 1], [0, 2, 4]])
    >>> lesioned_weights(weights, "uniform", None)[0].tolist(), lesioned_weights(weights, "self", None)[0].tolist()
    ([4.0, 1.0, 1.0], [6.0, 0.0, 0.0])
    """
    if edit in ("intact", "none"):
        return weights.clone() if edit == "intact" else torch.zeros_like(weights)
    if edit == "self":
        return weights.sum(dim=1).diag()
    shares = is_other = 1 - torch.eye(len(weights), dtype=weights.dtype)
    others = weights * is_other
    if edit == "shuffled":
        order = torch.from_numpy(rng.permutation(len(weights)))
        moved = others[order][:, order]
        shares = torch.where(moved.any(dim=1, keepdim=True), moved, is_other)  # a learned pool may have an empty row
    # A channel at the end of the line has a smaller total, and keeps that total wherever the new order puts it.
    scale = others.sum(dim=1, keepdim=True) / shares.sum(dim=1, keepdim=True)
    return weights.diagonal().diag() + shares * scale


def _call_users_edit(model: nn.Module, path: str, seed: int) -> None:
    try:
        edit = resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise UserError(f"Cannot find the lesion {path}: {error}") from error
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        result = edit(model)
    if isinstance(result, nn.Module) and all(result is not part for part in model.modules()):
        raise UserError(f"The lesion {path} returns another model. Have it change the model that it is given.")
