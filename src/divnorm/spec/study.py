"""All settings of a study. The defaults are the paper's."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, JsonValue, Tag

from divnorm.spec.analyses import Analyses, CustomFigure, CustomMeasurement, Seed, Sweep
from divnorm.spec.fields import (
    PARTS,
    ByDataset,
    Count,
    Distinct,
    Listed,
    Name,
    Names,
    PaperPart,
    PerPart,
    Section,
    StudyName,
    TargetName,
    Whole,
    per_part,
    untyped,
)
from divnorm.spec.lesions import Lesion
from divnorm.spec.models import Model, PretrainedSource, WrittenModel
from divnorm.spec.recipe_sections import Divisive, ModelException, Network, Packing, Stabilizer, Training
from divnorm.spec.site import Site, Text
from divnorm.spec.style import Style

USUAL_THREADS = {"cifar100": 8, "imagenet": 16}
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


_SeedList = Annotated[list[Seed], Distinct, Field(min_length=1, max_length=1000), AfterValidator(sorted), Tag("list")]
Seeds = Annotated[
    Annotated[Count, Field(le=1000), Tag("count")] | _SeedList,
    Discriminator(lambda value: "list" if isinstance(value, list) else "count"),
]
Pair = Annotated[list[Text], Distinct, Field(min_length=2, max_length=2)]


def _dotted(settings: Any, prefix: str = "") -> Any:
    """`{training: {epochs: [3, 6]}}` is another way to write `{training.epochs: [3, 6]}`."""
    if not isinstance(settings, dict):
        return settings
    found: dict[str, Any] = {}
    for key, value in settings.items():
        found |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": untyped(value)}
    return found


class OwnDataset(Section):
    like: PaperPart


class Datasets(ByDataset):
    __pydantic_extra__: dict[TargetName, OwnDataset | None] = Field(init=False)
    cifar100: Literal["cifar100", "shapes32"] | None = "cifar100"
    """What takes CIFAR-100's place: `cifar100`, `shapes32` (generated), or `null` to leave it out."""
    imagenet: Literal["imagenet", "imagenet_blurred", "imagenette", "shapes224"] | None = "imagenet"
    """What takes ImageNet's place: `imagenet`, `imagenet_blurred`, `imagenette`, `shapes224` (generated), or `null`."""


class Study(Site):
    name: StudyName = "paper"
    """Outputs go to `<results_dir>/<name>/`. A study file that sets none is named after the file."""
    datasets: Datasets = Datasets()
    """Any other name adds a data set, as in `flowers: {like: imagenet}`. It gets the image size and the settings of
    `cifar100` or `imagenet`, but for those given under its own name."""
    seeds: PerPart[Seeds] = per_part(30, 1)
    """Runs of each model: a number, for seeds from 0, or a list of seeds. At most 1,000."""
    models: dict[Name, WrittenModel] = PAPER_MODELS
    """Each model's normalizations in order: `divisive`, `batch`, `group`, `layer`, `instance`, `lrn`, `square`, or
    an import path. See docs/models.md for their options and for other networks, and docs/lesions.md for `{from: ...,
    lesion: ...}`. An entry adds a model, or replaces the one of that name."""
    pretrained: dict[Name, PretrainedSource] = Field(default={})
    """Models that are measured on the photographs and never trained, by name: `timm:NAME`, or an import path."""
    only_models: Annotated[Names, Field(min_length=1)] | None = None
    """If set, the other `models` are left out, but for those that a later file adds and the parents of lesions."""
    imagenet_only: Names = Field(default=["LRN"])
    """Models that are not trained on CIFAR-100."""
    network: Network = Network()
    divisive: Divisive = Divisive()
    exceptions: dict[PaperPart, dict[Name, ModelException]] = Field(default={})
    """By data set and then by model: a `second_filter`, or `divisive` initial values, of its own."""
    stabilizer: Stabilizer = Stabilizer()
    """A change of training for the models that have no canonical norm. It is off, since it costs them accuracy."""
    training: Training = Training()
    packing: Packing = Packing()
    vary: Annotated[dict[str, list[JsonValue]], BeforeValidator(_dotted)] = Field(default={})
    """Settings of `training`, `network`, `divisive`, `stabilizer` or `exceptions`, each with a list of values. Every
    combination is trained. An empty list stops varying a setting."""
    compare: list[Pair] = Field(default=[])
    """Pairs of models for the target `comparison`, which takes the second's accuracy from the first's. Without any,
    it compares each model that has `divisive` with the same model without it, and each lesion with its control."""
    keep_epochs: Annotated[list[Whole], Listed] = Field(default=[])
    """Epochs whose weights are kept, besides the last. 0 is the initial weights."""
    same_layer_code: Annotated[list[Text], Listed] = Field(default=[])
    """Hashes of earlier code of your own layers and networks that trains and computes as today's does. Runs made by any
    other earlier code stop the workflow, with a message that gives the hash."""
    partial: bool = False
    """Make tables and figures from the runs finished so far, in `<name>/partial/`. Nothing is trained or measured,
    so it works beside a running workflow."""
    sweep: Sweep = Sweep()
    analyses: Analyses = Analyses()
    repeat_on_cifar: Whole = 4
    """Claims F3, F4, M and R are about ImageNet. They are also judged on at most this many of CIFAR-100's seeds,
    which are measured for it. 0 leaves that out."""
    simulate_on_cifar: bool = True
    """Whether capacity is simulated on those seeds too, which takes about 10 core-hours for each seed at full width."""
    style: Style = Style()
    measurements: dict[TargetName, CustomMeasurement] = Field(default={})
    """Your own measurements, by name: a `function` (an import path), its `settings`, the `datasets` and `models` it
    runs on, whether it gets a `gpu`, and the `value` that is compared, `by` which columns. See docs/extending.md."""
    figures: dict[TargetName, CustomFigure] = Field(default={})
    """Your own figures, by name: a `function`, the `measurements` it needs, whether of the kept `epochs` too, its
    `dataset` and a `caption`."""

    @property
    def own_datasets(self) -> dict[str, PaperPart]:
        """Those that the study adds, each with the paper's that it is like."""
        return {name: own.like for name, own in sorted(self.datasets.own.items()) if own}

    @property
    def parts(self) -> list[str]:
        """The paper's two, even if they are left out, and one for each added data set."""
        return [*PARTS, *self.own_datasets]

    def like(self, part: str) -> PaperPart:
        return self.own_datasets.get(part, "imagenet" if part == "imagenet" else "cifar100")

    def dataset_in(self, part: str) -> str | None:
        name: str | None = getattr(self.datasets, part) if part in PARTS else part if part in self.parts else None
        return name

    def part_of(self, dataset: str) -> str:
        return next((part for part in self.parts if self.dataset_in(part) == dataset), "cifar100")

    def threads_for(self, dataset: str) -> int:
        part = self.part_of(dataset)
        return self.threads[part] or USUAL_THREADS[self.like(part)]

    def seeds_in(self, part: str) -> list[int]:
        seeds = self.seeds[part]
        return list(range(seeds)) if isinstance(seeds, int) else seeds

    def model(self, name: str) -> Model:
        """For a lesion, its parent."""
        return Model.read(self.models[lesion.parent if (lesion := self.lesion(name)) else name])

    def lesion(self, name: str) -> Lesion | None:
        return Lesion.read(self.models[name]) if Lesion.is_one(self.models.get(name)) else None

    def models_in(self, part: str) -> list[str]:
        left_out = [] if self.like(part) == "imagenet" else self.imagenet_only
        chosen = set(self.only_models or self.models).difference(left_out)
        parents = {model: lesion.parent for model in chosen if (lesion := self.lesion(model))}
        chosen |= set(parents.values())
        return [model for model in self.models if model in chosen and {model, parents.get(model)}.isdisjoint(left_out)]
