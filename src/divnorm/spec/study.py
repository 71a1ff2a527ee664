"""All settings of a study. The defaults are the paper's."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from divnorm.errors import suggestion
from divnorm.nn.architecture import BUILT_IN_NORMS
from divnorm.spec.analyses import Analyses, CustomMeasurement, MeasurementName, Sweep
from divnorm.spec.fields import (
    IMPORT_PATH,
    Count,
    Distinct,
    Listed,
    Name,
    Names,
    PaperPart,
    PerPart,
    Section,
    StudyName,
    Whole,
    per_part,
)
from divnorm.spec.recipe_sections import Divisive, ModelException, Network, Packing, Stabilizer, Training
from divnorm.spec.site import Site
from divnorm.spec.style import Style

PAPER_MODELS = {
    "NoNorm": [],
    "LRN": ["lrn"],
    "Batch": ["batch"],
    "Group": ["group"],
    "Layer": ["layer"],
    "Divisive": ["divisive"],
    "DivisiveBatch": ["divisive", "batch"],
    "DivisiveGroup": ["divisive", "group"],
    "DivisiveLayer": ["divisive", "layer"],
}


def _norm(name: str) -> str:
    if name.lower() in BUILT_IN_NORMS:
        return name.lower()
    if not re.fullmatch(IMPORT_PATH, name):
        raise ValueError(f"is neither a normalization nor an import path. {suggestion(name, BUILT_IN_NORMS)}")
    return name


NormList = Annotated[list[Annotated[str, AfterValidator(_norm)]], Listed, Distinct]


class Datasets(Section):
    cifar100: Literal["cifar100", "shapes32"] | None = "cifar100"
    """What takes CIFAR-100's place: `cifar100`, `shapes32` (generated), or `null` to leave it out."""
    imagenet: Literal["imagenet", "imagenette", "shapes224"] | None = "imagenet"
    """What takes ImageNet's place: `imagenet`, `imagenette`, `shapes224` (generated), or `null`."""


class Study(Site):
    name: StudyName = "paper"
    """Outputs go to `<results_dir>/<name>/`. A study file that sets none is named after the file."""
    datasets: Datasets = Datasets()
    seeds: PerPart[Annotated[Count, Field(le=1000)]] = per_part(30, 1)
    """Runs of each model, with seeds from 0. At most 1,000."""
    models: dict[Name, NormList] = PAPER_MODELS
    """Each model's normalizations in order: `divisive`, `batch`, `group`, `layer`, `instance`, `lrn`, or an
    import path. An entry adds a model, or replaces the one of that name."""
    only_models: Annotated[Names, Field(min_length=1)] | None = None
    """If set, the other models are left out."""
    imagenet_only: Names = Field(default=["LRN"])
    """Models that are not trained on CIFAR-100."""
    network: Network = Network()
    divisive: Divisive = Divisive()
    exceptions: dict[PaperPart, dict[Name, ModelException]] = Field(default={})
    """By data set and then by model: a `second_filter`, or `divisive` initial values, of its own."""
    stabilizer: Stabilizer = Stabilizer()
    """Help for the models that have no canonical norm. Divisive does not learn without it."""
    training: Training = Training()
    packing: Packing = Packing()
    keep_epochs: Annotated[list[Whole], Listed] = Field(default=[])
    """Epochs whose weights are kept, besides the last. 0 is the initial weights."""
    partial: bool = False
    """Make tables and figures from the runs finished so far, in `<name>/partial/`. Nothing is trained or measured,
    so it works beside a running workflow."""
    sweep: Sweep = Sweep()
    analyses: Analyses = Analyses()
    repeat_on_cifar: Whole = 4
    """Claims F3, F4, M and R are about ImageNet. They are also judged on at most this many of CIFAR-100's seeds,
    which are measured for it. 0 leaves that out."""
    style: Style = Style()
    measurements: dict[MeasurementName, CustomMeasurement] = Field(default={})
    """Your own measurements, by name: a `function` (an import path), its `settings`, and the `datasets` it runs
    on. See docs/extending.md."""

    def dataset_in(self, part: PaperPart) -> str | None:
        name: str | None = getattr(self.datasets, part)
        return name

    def part_of(self, dataset: str) -> PaperPart:
        return "imagenet" if dataset == self.datasets.imagenet else "cifar100"

    def threads_for(self, dataset: str) -> int:
        return self.threads[self.part_of(dataset)]

    def models_in(self, part: PaperPart) -> list[str]:
        return [
            model
            for model in self.models
            if model in (self.only_models or self.models) and (part == "imagenet" or model not in self.imagenet_only)
        ]
