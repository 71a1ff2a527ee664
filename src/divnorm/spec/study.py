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
    """To add a data set, give it a new name, as in `flowers: {like: imagenet}`. It takes its image size and its
    settings from `cifar100` or `imagenet`, unless a setting gives a value under the new name."""
    seeds: PerPart[Seeds] = per_part(30, 1)
    """The seeds of each model, at most 1,000. Give a list, or a number: 3 means the seeds 0, 1 and 2."""
    models: dict[Name, WrittenModel] = PAPER_MODELS
    """Each model's normalizations in order: `divisive`, `batch`, `group`, `layer`, `instance`, `lrn`, `square`, or
    an import path. See docs/models.md for their options and for other networks, and docs/lesions.md for `{from: ...,
    lesion: ...}`. An entry adds a model, or replaces the one of that name."""
    pretrained: dict[Name, PretrainedSource] = Field(default={})
    """Pretrained models, which are measured on the photographs and never trained. Give each a name and a source:
    `timm:NAME`, or an import path."""
    only_models: Annotated[Names, Field(min_length=1)] | None = None
    """Train only these of the models in this file and in the files that it extends. If another file extends this one
    and adds a model, that model is trained too. So is the model that a listed lesion is made from."""
    imagenet_only: Names = Field(default=["LRN"])
    """Models that are not trained on CIFAR-100."""
    network: Network = Network()
    divisive: Divisive = Divisive()
    exceptions: dict[PaperPart, dict[Name, ModelException]] = Field(default={})
    """Gives one model on one data set its own `second_filter` or `divisive` initial values, as in `{cifar100: {NoNorm:
    {second_filter: 5}}}`."""
    stabilizer: Stabilizer = Stabilizer()
    """Helps models without batch, group, layer or instance norm to start learning. It is off by default, since those
    models would be trained differently from the others."""
    training: Training = Training()
    packing: Packing = Packing()
    vary: Annotated[dict[str, list[JsonValue]], BeforeValidator(_dotted)] = Field(default={})
    """Settings of `training`, `network`, `divisive`, `stabilizer` or `exceptions`, each with a list of values. Every
    combination is trained. An empty list stops varying a setting."""
    compare: list[Pair] = Field(default=[])
    """Pairs `[model, baseline]` for the target `comparison`, which subtracts the baseline's accuracy from the model's.
    By default, each model that has `divisive` is compared with the same model without it, and each lesion with its
    control."""
    keep_epochs: Annotated[list[Whole], Listed] = Field(default=[])
    """Epochs whose weights are kept, besides the last. 0 is the initial weights."""
    same_layer_code: Annotated[list[Text], Listed] = Field(default=[])
    """Editing your own layer or network stops the workflow if stored runs used the earlier code. If the edit changes no
    result, list here the hash that the error gives, and those runs stay in use."""
    partial: bool = False
    """Make tables and figures from the runs finished so far, in `<name>/partial/`. Nothing is trained or measured,
    so it works beside a running workflow."""
    sweep: Sweep = Sweep()
    analyses: Analyses = Analyses()
    repeat_on_cifar: Whole = 4
    """The claims F3, F4, M and R are about ImageNet. They are also measured and judged on CIFAR-100, on at most this
    many seeds. 0 turns that off."""
    simulate_on_cifar: bool = True
    """Whether manifold capacity is also simulated on the seeds of `repeat_on_cifar`. That takes about 10 core-hours for
    each seed at full width."""
    style: Style = Style()
    measurements: dict[TargetName, CustomMeasurement] = Field(default={})
    """Your own measurements, by name. Each needs a `function`, which is an import path. It may set the function's
    `settings`, the `datasets` and `models` to measure, and `gpu`. `value` names the columns to compare, and `by` the
    columns to group by. See docs/extending.md."""
    sparsity_measure: TargetName = "gini"
    """The measurement that Figure 6 draws: `gini`, or one of yours that has a number for each operation. The claims
    always use `gini`."""
    figures: dict[TargetName, CustomFigure] = Field(default={})
    """Your own figures, by name. Each needs a `function`. It may set the `measurements` that it reads, its `dataset`
    and its `caption`. With `epochs: true`, it also gets the measurements of `keep_epochs`."""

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
