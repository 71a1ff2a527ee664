"""`divnorm.measure`: any measurement of any torch model, outside the workflow."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
from divnorm.data.layouts.listing import some
from divnorm.data.loose import packed_split
from divnorm.errors import UserError, suggestion
from divnorm.hardware import exact_float32
from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.steps import Steps
from divnorm.measure.tables import as_table
from divnorm.networks.other_networks import as_classifier
from divnorm.networks.pretrained import NO_LOGITS, count_logits, input_spec_of
from divnorm.results.input_spec import InputSpec
from divnorm.results.manifest import Manifest, Split, read_manifest
from divnorm.spec.analyses import SECTIONS_READ, Analyses
from divnorm.spec.datasets import DATASETS
from divnorm.tracing.borrowing import UnmeasurableModelError, borrowed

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
    """The table that the workflow would store. It works on the model's device, and leaves the model as it was.

    `measurement` is a name, such as "gini", or a function as for a study's `measurements`. `images` is a data set in a
    known layout, a packed one, or a folder of class folders or of images; for "shape_bias", the cue-conflict stimuli.

    `mean` and `std` standardise pixels in [0, 1], and `classes` names the outputs. All three default to the model's
    own, which those of `load_model` and of timm have. Without names, 1,000 outputs are ImageNet's classes, and any
    other number are those of `images`, in the order that the data set states; folders are sorted. `size` is 32 or
    224. By default it is the size that one of our runs was trained at, or else 32 only if the images are.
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
    given = {key: value for key, value in given.items() if value is not None}
    trained_at = getattr(model, "image_size", None)
    size = size or (trained_at if trained_at in (32, PHOTO_SIZE) else None)
    folder = None if images is None else Path(images).expanduser()
    device = next(model.parameters(), torch.empty(0)).device
    with tempfile.TemporaryDirectory() as scratch, _ready_to_measure(model, device):
        network = _InMemory(model, folder, given, PHOTO_SIZE if name == "shape_bias" else size, Path(scratch))
        network.may_use_labels = callable(measurement)
        table = as_table(function(network, **settings), name)
        if table.empty and not callable(measurement) and name != "pool":  # a model may have no divisive layer
            raise UserError(f"{name} has no rows for this model. {network.why_it_may_not_classify()}".strip())
    return table.reset_index(drop=True)


@contextmanager
def _ready_to_measure(model: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """As a job of the workflow has it, whatever the caller has turned on or off."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        try:
            with borrowed(model), exact_float32():
                as_classifier(model).float().requires_grad_(False)
                yield
        except UnmeasurableModelError as error:
            raise UserError(str(error)) from error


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


def _certain_order(manifest: Manifest) -> list[str] | None:
    """The order in which a model that was trained on these images has their classes. None if two are plausible."""
    # An older packed set does not say what its source stated. The public data sets are known to be sorted.
    order = manifest.classes_in_source_order or (manifest.classes if manifest.name in DATASETS else None)
    if order == manifest.classes and order != sorted(order, key=_by_number):
        return None  # as text, 10 comes before 2
    return order


def _by_number(name: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


@dataclass
class _InMemory(MeasuredNetwork):
    original: torch.nn.Module
    stimuli: Path | None  # or any other images
    given: dict[str, Any]
    size: int | None
    scratch: Path
    steps: Steps = field(default_factory=Steps)
    epoch: int | None = None
    may_use_labels: bool = False  # of `batches`. The built-in measurements that classify give no rows instead.
    _packed: dict[Split, Path] = field(default_factory=dict)

    @property
    def loaded(self) -> torch.nn.Module:
        return self.original

    @property
    def device(self) -> torch.device:
        return next(self.original.parameters(), torch.empty(0)).device

    @property
    def side(self) -> int:
        return self._side_and_logits[0]

    @cached_property
    def _side_and_logits(self) -> tuple[int, int]:
        """From a first pass, which also shows whether the model takes such images."""
        if self.size:
            side = self.size
        elif self.stimuli:
            side = 32 if self._manifest(next(iter(self._packed), "validation")).encoding == "raw" else PHOTO_SIZE
        else:
            return self._at_either_size()
        return side, count_logits(self.original, side, self.device)

    def _at_either_size(self) -> tuple[int, int]:
        try:
            return PHOTO_SIZE, count_logits(self.original, PHOTO_SIZE, self.device)
        except UserError as at_full_size:
            with suppress(UserError):
                return 32, count_logits(self.original, 32, self.device)
            raise at_full_size

    @cached_property
    def input_spec(self) -> InputSpec:
        _, logits = self._side_and_logits
        candidates = [wordnet_ids(), *(_certain_order(self._manifest(split)) for split in self._packed)]
        usual = next((classes for classes in candidates if classes and len(classes) == logits), None)
        return input_spec_of(self.original, logits, given=self.given, usual={"classes": usual})

    def why_it_may_not_classify(self) -> str:
        if not self._side_and_logits[1]:
            return NO_LOGITS
        if not self.stimuli or any(self.input_spec.outputs_for(self._manifest(each).classes) for each in self._packed):
            return ""
        unknown = f"Its classes do not cover those of {self.stimuli}. Name its outputs with classes=[...]."
        return next(filter(None, map(self._doubt_about_order, self._packed)), unknown)

    def _doubt_about_order(self, split: Split) -> str | None:
        manifest = self._manifest(split)
        is_one_for_each = len(manifest.classes) == self._side_and_logits[1]
        if not is_one_for_each or _certain_order(manifest) or self.input_spec.outputs_for(manifest.classes):
            return None
        return (
            f"The classes of {self.stimuli} ({some(manifest.classes)}) have more than one plausible order. "
            "Name the model's outputs, in their order, with classes=[...]."
        )

    def batches(
        self, split: Split = "validation", *, images: int | None = None
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        if self.may_use_labels and (doubt := self._doubt_about_order(split)):
            raise UserError(doubt)
        return super().batches(split, images=images)

    def _filters(self) -> dict[int, np.ndarray]:
        """Finding their order takes a pass, but is no reason to pack any images."""
        if not self.size and not self._packed:
            self.size, _ = self._side_and_logits = self._at_either_size()
        return super()._filters()

    def weights(self, name: str) -> np.ndarray:
        weights: np.ndarray = attrgetter(name)(self.model).numpy(force=True)  # also one that is parametrized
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
