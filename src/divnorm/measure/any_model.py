"""`divnorm.measure`: any measurement of any torch model, outside the workflow."""

import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from inspect import signature
from operator import attrgetter
from pathlib import Path
from pkgutil import iter_modules, resolve_name
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError

from divnorm.data.categories import wordnet_ids
from divnorm.data.images import PHOTO_SIZE
from divnorm.data.loose import packed_split
from divnorm.errors import UserError, suggestion
from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.steps import Steps
from divnorm.measure.tables import as_table
from divnorm.networks.pretrained import stated_by
from divnorm.nn.other_networks import as_classifier
from divnorm.results.manifest import Manifest, Split, read_manifest
from divnorm.results.record import InputSpec
from divnorm.spec.analyses import SECTIONS_READ, Analyses

# Any other built-in measurement is the function `measure(checkpoint, ...)` of the module that has its name.
_MANIFOLDS = {
    "manifolds_relu": "mean_field:at_relus",
    "manifolds_other": "mean_field:at_other_operations",
    "manifolds_simulated": "simulation:measure",
}


def measure(
    model: torch.nn.Module,
    measurement: str | Callable[..., Any],
    *,
    images: str | os.PathLike[str] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    size: int | None = None,
    count: int | None = None,
    settings: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """The table that the workflow would store. It works on a copy of the model, on the model's device.

    `measurement` is a name, such as "gini", or a function as for a study's `measurements`. `images` is a data set in a
    known layout, a packed one, or a folder of class folders or of images; for "shape_bias", the cue-conflict stimuli.

    `mean` and `std` standardise pixels in [0, 1], and `classes` names the outputs. All three default to the model's
    own, which those of `load_model` and of timm have. Without names, 1,000 outputs are ImageNet's classes, and any
    other number are those of `images`, sorted. `size` is 32 or 224. By default it is the size that one of
    our runs was trained at, or else 32 only if the images are.
    `settings` are those under `analyses` in a study file, and `count` is short for their `images`.
    """
    if size not in (None, 32, PHOTO_SIZE):
        raise UserError(f"size should be 32 or {PHOTO_SIZE}, not {size}.")
    settings = (settings or {}) | ({} if count is None else {"images": count})
    if callable(measurement):
        function, name = measurement, getattr(measurement, "__name__", "The function")
    else:
        if not (built_in := _built_in(measurement)):
            raise UserError(f"There is no measurement {measurement!r}. {suggestion(measurement, built_in_names())}")
        function, name, settings = built_in, measurement, _with_defaults(measurement, settings)
    given = {"mean": mean, "std": std, "classes": classes}
    stated = stated_by(model) | {key: np.ravel(value).tolist() for key, value in given.items() if value is not None}
    trained_at = getattr(model, "image_size", None)
    size = size or (trained_at if trained_at in (32, PHOTO_SIZE) else None)
    folder = None if images is None else Path(images).expanduser()
    with tempfile.TemporaryDirectory() as scratch:
        network = _InMemory(model, folder, stated, PHOTO_SIZE if name == "shape_bias" else size, Path(scratch))
        table = as_table(function(network, **settings), name)
    if table.empty and measurement in ("attacks", "shape_bias"):
        raise UserError(f"The model's classes do not cover those of {images}. Name its outputs with classes=[...].")
    return table.reset_index(drop=True)


def built_in_names() -> list[str]:
    return sorted(name for name in [*_modules(), *_MANIFOLDS] if _built_in(name))


def _modules() -> list[str]:
    of_manifolds = {function.partition(":")[0] for function in _MANIFOLDS.values()}
    return [module.name for module in iter_modules([str(Path(__file__).parent)]) if module.name not in of_manifolds]


def _built_in(name: str) -> Callable[..., Any] | None:
    if name in _MANIFOLDS:
        return cast(Callable[..., Any], resolve_name(f"divnorm.measure.{_MANIFOLDS[name]}"))
    function = getattr(import_module(f"divnorm.measure.{name}"), "measure", None) if name in _modules() else None
    return function if function and next(iter(signature(function).parameters)) == "checkpoint" else None


def _with_defaults(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    usual = Analyses()
    if unknown := settings.keys() - usual.of(name).keys():
        advice = suggestion(min(unknown), usual.of(name)) if usual.of(name) else ""
        raise UserError(f"{name} has no setting {min(unknown)!r}. {advice}".strip())
    sections = usual.model_dump(include=set(SECTIONS_READ.get(name, (name,))))
    chosen = {title: {key: settings.get(key, value) for key, value in own.items()} for title, own in sections.items()}
    try:
        return Analyses.model_validate(chosen).of(name)
    except ValidationError as error:
        raise UserError(f"The setting {error.errors()[0]['loc'][1]} of {name}: {error.errors()[0]['msg']}.") from error


@dataclass
class _InMemory(MeasuredNetwork):
    original: torch.nn.Module
    stimuli: Path | None  # or any other images
    stated: dict[str, Any]
    size: int | None
    scratch: Path
    steps: Steps = field(default_factory=Steps)
    epoch: int | None = None
    _packed: dict[Split, Path] = field(default_factory=dict)

    @cached_property
    def loaded(self) -> torch.nn.Module:
        return as_classifier(copy.deepcopy(self.original)).float().eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return next(self.original.parameters(), torch.empty(0)).device

    @property
    def side(self) -> int:
        if self.size:
            return self.size
        return 32 if self._manifest(next(iter(self._packed), "validation")).encoding == "raw" else PHOTO_SIZE

    @cached_property
    def input_spec(self) -> InputSpec:
        if any(len(self.stated.get(name, ())) != 3 for name in ("mean", "std")):
            raise UserError("Give the mean and std that the model standardises with: three each, for pixels in [0, 1].")
        outputs = self.model(torch.zeros(1, 3, self.side, self.side, device=self.device)).shape[1]
        classes = self.stated.get("classes") or (wordnet_ids() if outputs == len(wordnet_ids()) else [])
        if classes and len(classes) != outputs:
            raise UserError(f"classes has {len(classes)} names, and the model {outputs} outputs.")
        if not classes and self._packed:
            own = self._manifest(next(iter(self._packed))).classes
            classes = own if len(own) == outputs else []
        return InputSpec.model_validate(self.stated | {"classes": classes})

    def filters(self) -> dict[int, np.ndarray]:
        """They need no images, but finding their order takes a pass, at whichever size the model accepts."""
        if not self.size:
            self.size = PHOTO_SIZE
            try:
                return super().filters()
            except RuntimeError:
                self.size = 32
        return super().filters()

    def weights(self, name: str) -> np.ndarray:
        weights: np.ndarray = attrgetter(name)(self.model).cpu().numpy()  # also one that is parametrized
        return weights

    @property
    def validation_resize(self) -> str:
        return getattr(self.original, "validation_resize", "short-side")

    def _manifest(self, split: Split) -> Manifest:
        return cast(Manifest, read_manifest(self.packed_folder(split)))

    def packed_folder(self, split: Split) -> Path:
        if self.stimuli is None:
            raise UserError("This measurement needs images: give their folder as images=...")
        if split not in self._packed:
            self._packed[split] = packed_split(self.stimuli, split, self.size, self.scratch / split)
        return self._packed[split]
