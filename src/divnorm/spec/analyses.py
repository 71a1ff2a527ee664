"""The settings of the sweep and of the measurements."""

from typing import Annotated, Any, Literal

from pydantic import Field

from divnorm.spec.fields import (
    Count,
    Distinct,
    ImportPath,
    Listed,
    Names,
    Number,
    OwnSettings,
    Section,
    TargetName,
    Whole,
)
from divnorm.spec.recipe_sections import K, Lam
from divnorm.spec.site import Text

EVERY_DATASET = "all"
Seed = Annotated[Whole, Field(lt=2**32)]
Several = Annotated[Count, Field(ge=2)]


class Sweep(Section):
    models: Names = Field(default=["Divisive", "DivisiveBatch", "DivisiveGroup", "DivisiveLayer"])
    """The models that the sweep trains on CIFAR-100, from each pair of initial λ and k."""
    lam: Annotated[list[Lam], Listed, Distinct, Field(min_length=1, max_length=16)] = Field(
        default=[1.0, 2.0, 5.0, 10.0]
    )
    """Initial values of λ."""
    k: Annotated[list[K], Listed, Distinct, Field(min_length=1, max_length=16)] = Field(default=[0.1, 0.5, 1.0, 10.0])
    """Initial values of k."""
    seeds: Annotated[Count, Field(le=100)] = 1
    """The number of seeds for each model and each pair of λ and k."""
    alpha_alone: Number = 0.1
    """Divisive's initial α in the sweep, in place of `divisive.alone.alpha`. Claim S1 is about how often Divisive
    learns from this α."""
    stabilizer: bool = False
    """Whether the `stabilizer` settings also apply to Divisive's runs in the sweep."""


class Gini(Section):
    signed: Literal["abs", "shift"] = "abs"
    """How negative outputs are treated: `abs` takes magnitudes, and `shift` subtracts the minimum."""
    images: Count | None = None
    """Use only this many validation images."""


class Activity(Section):
    images: Count | None = None
    """Use only this many validation images."""


class Correlation(Section):
    kind: Literal["pearson", "cosine"] = "pearson"
    """How the similarity of two filters is measured: `pearson` or `cosine`."""


class Attacks(Section):
    norms: Annotated[list[Literal["l2", "linf"]], Listed, Distinct, Field(min_length=1)] = Field(default=["l2"])
    """Norms of PGD and FGSM: `l2`, `linf`, or both. Each gets a panel. Noise is always sized in L2."""
    images: Count = 1024
    """At most this many validation images, the same for all models."""
    points: Annotated[Several, Field(le=100)] = 9
    """The number of attack strengths ε besides 0. They are evenly spaced on a log scale."""
    steps: Count | None = None
    """Steps of PGD. `null` is Foolbox's default: 50 for L2, 40 for L∞."""
    seed: Seed = 0
    """The random seed for the choice of images, for PGD's starting point and for the noise."""


class Manifolds(Section):
    classes: Several = 50
    """At most this many classes."""
    choice: Literal["least-correlated", "random"] = "least-correlated"
    """How the classes are chosen: `least-correlated` or `random`."""
    images: Several = 100
    """Training images of each class in a sample."""
    samples: Annotated[Count, Field(le=100)] = 5
    """How often the analysis is repeated, each time on another sample of images."""
    dimensions: Several = 5000
    """Wider layers are randomly projected to this many features."""
    seed: Seed = 0
    """The random seed for the samples of images, the projections, the Gaussian vectors and the splits into groups."""


class MeanField(Section):
    kappa: Number = 0.0
    """The margin κ by which the manifolds must be separated."""
    probes: Several = 200
    """The number of random Gaussian vectors that probe each manifold."""
    rank: Whole | None = None
    """The number of shared directions that are removed from the manifolds' centres. `null` searches for the best
    number."""


class Simulation(Section):
    trials: Several = 20
    """How many random splits of the classes into two groups are tried at each number of features."""


class Accuracy(Section):
    images: Count | None = None
    """Use only this many validation images."""


class Corruptions(Section):
    images: Count = 1024
    """At most this many validation images, the same for all models and for every level of corruption."""
    seed: Seed = 0
    """The random seed for the noise."""


class PoolTerm(Section):
    images: Count = 512
    """At most this many validation images."""


class Analyses(Section):
    gini: Gini = Gini()
    activity: Activity = Activity()
    correlation: Correlation = Correlation()
    attacks: Attacks = Attacks()
    manifolds: Manifolds = Manifolds()
    mean_field: MeanField = MeanField()
    simulation: Simulation = Simulation()
    accuracy: Accuracy = Accuracy()
    corruptions: Corruptions = Corruptions()
    pool: PoolTerm = PoolTerm()

    def of(self, measurement: str) -> dict[str, Any]:
        """The settings of one measurement."""
        sections = self.model_dump(include=set(SECTIONS_READ.get(measurement, (measurement,))))
        return {name: value for section in sections.values() for name, value in section.items()}


# A measurement reads the section of its own name, if there is one. These read others.
SECTIONS_READ = {
    "correlation_by_filter": ("correlation",),
    "manifolds_relu": ("manifolds", "mean_field"),
    "manifolds_other": ("manifolds", "mean_field"),
    "manifolds_simulated": ("manifolds", "simulation"),
}


class CustomMeasurement(Section):
    function: ImportPath
    settings: OwnSettings = Field(default={})
    datasets: Annotated[list[TargetName], Listed, Distinct] = Field(default=[EVERY_DATASET])
    models: Annotated[Names, Field(min_length=1)] | None = None
    gpu: bool = False
    value: Annotated[list[Text], Listed, Distinct] = Field(default=[])
    by: Annotated[list[Text], Listed, Distinct] = Field(default=[])


class CustomFigure(Section):
    function: ImportPath
    measurements: Annotated[list[TargetName], Listed, Distinct] = Field(default=[])
    epochs: bool = False
    dataset: TargetName | None = None
    caption: str = ""
