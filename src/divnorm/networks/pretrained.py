"""Models that were trained elsewhere, and what they say of their inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from divnorm.analysis.arrays import plain
from divnorm.errors import UserError
from divnorm.networks.other_networks import as_classifier
from divnorm.nn.norms import users_module
from divnorm.results.input_spec import InputSpec
from divnorm.tracing.borrowing import to_evaluation_mode

TIMM = "timm:"
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
NO_LOGITS = (
    "It gives no logits. Have it return one tensor of shape (images, classes), or name that one `logits` among several."
)
_SET_THEM = (
    "Set model.mean and model.std to lists of three numbers, for pixels in [0, 1]: "
    "[0, 0, 0] and [1, 1, 1] if it standardises the pixels itself."
)


def pretrained_network(source: str, *, with_weights: bool) -> nn.Module:
    """One of timm's, or what a user's function returns. Without weights, nothing is downloaded for one of timm's."""
    try:
        model = (
            _from_timm(source.removeprefix(TIMM), with_weights)
            if source.startswith(TIMM)
            else users_module("model", source)
        )
        to_evaluation_mode(model.float())
    except (ValueError, RuntimeError, OSError) as error:
        raise UserError(f"Cannot load the pretrained model {source}: {error}") from error
    return as_classifier(model)


def _from_timm(name: str, with_weights: bool) -> nn.Module:
    try:
        import timm
    except ImportError as error:
        raise UserError("it needs timm. Install that with `pip install timm`.") from error
    model: nn.Module = timm.create_model(name, pretrained=with_weights)
    return model


@torch.no_grad()
def count_logits(model: nn.Module, side: int, device: torch.device) -> int:
    """0 if it returns something else."""
    try:
        output = model(torch.zeros(2, 3, side, side, device=device))
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise UserError(f"The model fails on images of {side} x {side} pixels: {error}") from error
    return output.shape[1] if isinstance(output, Tensor) and output.dim() == 2 and len(output) == 2 else 0


def input_spec_of(model: nn.Module, logits: int, *, given: Mapping[str, Any], usual: Mapping[str, Any]) -> InputSpec:
    """Each of `classes`, `mean` and `std` is what was given, or else what the model says, or else the usual."""
    found: dict[str, Any] = {
        name: given[name] if name in given else _stated(model, name) for name in ("classes", "mean", "std")
    }
    if found["classes"] is None:
        assumed = usual.get("classes") or [f"output {number}" for number in range(logits)]
        _check_no_part_names_other_classes(model, assumed)
        found["classes"] = assumed
    if found["mean"] is None and found["std"] is None and "mean" in usual:
        _check_nothing_hints_at_another_mean(model, usual)
        found |= {name: usual[name] for name in ("mean", "std")}
    classes = _names(found["classes"])
    if logits and len(classes) != logits:
        raise UserError(
            f"classes has {len(classes)} names, and the model has {logits} outputs. Give one name for each output."
        )
    mean, std = _three(found["mean"]), _three(found["std"])
    if not (mean and std and max(mean) <= 1 and min(std) > 0):
        raise UserError(
            "Give the mean and std that the model standardises with. Each needs three numbers, for pixels in [0, 1]."
        )
    return InputSpec(classes=classes, mean=mean, std=std)


def _stated(model: nn.Module, name: str) -> Any:
    """As an attribute, or where timm and transformers keep it. None if the model does not say."""
    own = getattr(model, name, None)
    if name != "classes" and _is_for_computing(own, model):
        raise UserError(
            f"model.{name} looks like a part of the model's own computation, so it is unclear whether images should "
            f"be standardised with it. Pass mean and std to divnorm.measure, or rename it. {_SET_THEM}"
        )
    if not (own is None or callable(own) or (name == "classes" and isinstance(own, int))):
        return own
    from_timm = (getattr(model, "pretrained_cfg", None) or {}).get("label_names" if name == "classes" else name)
    if from_timm is not None or name != "classes":
        return from_timm
    labels = _transformers_labels(model)
    # It makes up names where there are none, and has words for ImageNet's classes, which we know by their ids.
    is_imagenet = len(labels) == 1000 and str(labels.get(0)).startswith("tench")
    return None if not labels or labels.get(0) == "LABEL_0" or is_imagenet else labels


def _is_for_computing(value: object, model: nn.Module) -> bool:
    is_state = any(value is each for each in (*model.buffers(), *model.parameters()))
    return is_state or (isinstance(value, Tensor | np.ndarray) and value.ndim > 1)


def _transformers_labels(model: nn.Module) -> Mapping[int, str]:
    return getattr(getattr(model, "config", None), "id2label", None) or {}


def _check_no_part_names_other_classes(model: nn.Module, assumed: list[str]) -> None:
    for path, part in model.named_modules():
        stated = _stated(part, "classes")
        if hasattr(stated, "__len__") and len(stated) == len(assumed) and _names(stated) != assumed:
            raise UserError(f"model.{path} names its classes, and the model as a whole does not. Set model.classes.")


def _check_nothing_hints_at_another_mean(model: nn.Module, usual: Mapping[str, Any]) -> None:
    for path, part in model.named_modules():
        if hasattr(part, "mean") and hasattr(part, "std"):
            raise UserError(f"model.{path} has a mean and std, and the model as a whole does not. {_SET_THEM}")
        from_timm = getattr(part, "pretrained_cfg", None) or {}
        if any(list(from_timm.get(name, usual[name])) != usual[name] for name in ("mean", "std")):
            raise UserError(f"model.{path} was not trained with ImageNet's usual mean and std. {_SET_THEM}")
        if _transformers_labels(part):
            raise UserError(f"transformers keeps a model's mean and std in its image processor. {_SET_THEM}")


def _names(classes: Any) -> list[str]:
    if isinstance(classes, Mapping) and set(classes) == set(range(len(classes))):
        classes = [classes[output] for output in range(len(classes))]
    names = np.asarray(plain(classes, "classes"))
    if names.ndim != 1:
        raise UserError(f"classes must list a name for each output, in order, and is a {type(classes).__name__}.")
    return [str(name) for name in names]


def _three(values: Any) -> list[float] | None:
    numbers = np.ravel(plain(values, "mean or std"))
    is_fit = len(numbers) == 3 and numbers.dtype.kind in "iuf" and np.isfinite(numbers).all()
    return [float(each) for each in numbers] if is_fit else None
