"""`divnorm.measure`: any measurement of any torch model, outside the workflow."""

import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError

from divnorm.data.categories import wordnet_ids
from divnorm.data.images import PHOTO_SIZE, Images
from divnorm.data.loose import packed_split
from divnorm.errors import UserError, suggestion
from divnorm.measure.checkpoint import Subject
from divnorm.measure.returned import as_table
from divnorm.measure.steps import Steps
from divnorm.networks.pretrained import stated_by
from divnorm.nn.other_networks import as_classifier
from divnorm.results.manifest import Manifest, Split, read_manifest
from divnorm.results.record import Expected
from divnorm.spec.analyses import SECTIONS_READ, Analyses

_FUNCTIONS = {
    **{name: f"{name}:measure" for name in SECTIONS_READ},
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
        settings, name = _with_defaults(measurement, settings), measurement
        function = resolve_name(f"divnorm.measure.{_FUNCTIONS[name]}")
    given = {"mean": mean, "std": std, "classes": classes}
    stated = stated_by(model) | {key: np.ravel(value).tolist() for key, value in given.items() if value is not None}
    trained_at = getattr(model, "image_size", None)
    size = size or (trained_at if trained_at in (32, PHOTO_SIZE) else None)
    folder = None if images is None else Path(images).expanduser()
    with tempfile.TemporaryDirectory() as scratch:
        subject = _InMemory(model, folder, stated, PHOTO_SIZE if name == "shape_bias" else size, Path(scratch))
        table = as_table(function(subject, **settings), name)
    if table.empty and measurement in ("attacks", "shape_bias"):
        raise UserError(f"The model's classes do not cover those of {images}. Name its outputs with classes=[...].")
    return table.reset_index(drop=True)


def _with_defaults(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    if name not in _FUNCTIONS:
        raise UserError(f"There is no measurement {name!r}. {suggestion(name, _FUNCTIONS)}")
    usual = Analyses()
    if unknown := settings.keys() - usual.of(name).keys():
        advice = suggestion(min(unknown), usual.of(name)) if usual.of(name) else ""
        raise UserError(f"{name} has no setting {min(unknown)!r}. {advice}".strip())
    sections = usual.model_dump(include=set(SECTIONS_READ[name]))
    chosen = {title: {key: settings.get(key, value) for key, value in own.items()} for title, own in sections.items()}
    try:
        return Analyses.model_validate(chosen).of(name) | ({"stimuli": None} if name == "shape_bias" else {})
    except ValidationError as error:
        raise UserError(f"The setting {error.errors()[0]['loc'][1]} of {name}: {error.errors()[0]['msg']}.") from error


@dataclass
class _InMemory(Subject):
    original: torch.nn.Module
    stimuli: Path | None  # or any other images
    stated: dict[str, Any]
    size: int | None
    scratch: Path
    steps: Steps = field(default_factory=Steps)
    _packed: dict[Split, Path] = field(default_factory=dict)

    @cached_property
    def model(self) -> torch.nn.Module:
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
    def expected(self) -> Expected:
        if any(len(self.stated.get(name, ())) != 3 for name in ("mean", "std")):
            raise UserError("Give the mean and std that the model standardises with: three each, for pixels in [0, 1].")
        outputs = self.model(torch.zeros(1, 3, self.side, self.side, device=self.device)).shape[1]
        classes = self.stated.get("classes") or (wordnet_ids() if outputs == len(wordnet_ids()) else [])
        if classes and len(classes) != outputs:
            raise UserError(f"classes has {len(classes)} names, and the model {outputs} outputs.")
        if not classes and self._packed:
            own = self._manifest(next(iter(self._packed))).classes
            classes = own if len(own) == outputs else []
        return Expected.model_validate(self.stated | {"classes": classes})

    def convolutions(self) -> dict[int, str]:
        """They need no images, but finding their order takes a pass, at whichever size the model accepts."""
        if not self.size:
            self.size = PHOTO_SIZE
            try:
                return super().convolutions()
            except RuntimeError:
                self.size = 32
        return super().convolutions()

    def weights(self, name: str) -> np.ndarray:
        weights: np.ndarray = attrgetter(name)(self.model).cpu().numpy()  # also one that is parametrized
        return weights

    def data(self, split: Split) -> Images:
        resize = getattr(self.original, "validation_resize", "short-side")
        return Images(self._pack(split), split, self.device, resize=resize, standard=self.expected)

    def _manifest(self, split: Split) -> Manifest:
        return cast(Manifest, read_manifest(self._pack(split)))

    def _pack(self, split: Split) -> Path:
        if self.stimuli is None:
            raise UserError("This measurement needs images: give their folder as images=...")
        if split not in self._packed:
            self._packed[split] = packed_split(self.stimuli, split, self.size, self.scratch / split)
        return self._packed[split]
