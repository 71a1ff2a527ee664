"""Models that were trained elsewhere: one of timm's, or what a user's function returns."""

from typing import Any

from torch import nn

from divnorm.errors import UserError
from divnorm.nn.norms import users_module
from divnorm.nn.other_networks import as_classifier

TIMM = "timm:"
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def pretrained_network(source: str, *, with_weights: bool) -> nn.Module:
    """Without weights, nothing is downloaded for a model of timm's."""
    try:
        model = (
            _from_timm(source.removeprefix(TIMM), with_weights)
            if source.startswith(TIMM)
            else users_module("model", source)
        )
    except (ValueError, RuntimeError, OSError) as error:
        raise UserError(f"Cannot load the pretrained model {source}: {error}") from error
    return as_classifier(model).float().eval()


def stated_by(model: nn.Module) -> dict[str, Any]:
    """Those of `mean`, `std` and `classes` that a model carries, as ours and timm's do."""
    stated = {**getattr(model, "pretrained_cfg", {}), **vars(model)}
    return {name: stated[name] for name in ("mean", "std", "classes") if isinstance(stated.get(name), list | tuple)}


def _from_timm(name: str, with_weights: bool) -> nn.Module:
    try:
        import timm
    except ImportError as error:
        raise UserError("it needs timm. Install that with `pip install timm`.") from error
    model: nn.Module = timm.create_model(name, pretrained=with_weights)
    return model
