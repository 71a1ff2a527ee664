"""Everything that decides what a run computes, and the key that names it."""

import math
from typing import Any, Literal

from divnorm.files import short_hash
from divnorm.nn.architecture import BUILT_IN_NETWORKS, BUILT_IN_NORMS, LOWER_BOUNDS
from divnorm.spec.datasets import DataSpec
from divnorm.spec.fields import Augmentation, Init, PaperPart, Precision, Section
from divnorm.spec.lesions import POOL_LESIONS

# Raise it when a change of code alters what training computes; tests/train/test_pinned.py tells when.
RECIPE_VERSION = 1


class NetworkRecipe(Section):
    """Settings of a normalization that the model lacks stay None, so they cannot change its key."""

    layout: PaperPart
    norms: tuple[str, ...]
    width: float
    second_filter: int
    conv_init: Init
    linear_init: Init
    divisive: tuple[dict[str, float], ...] | None = None
    groups: int | None = None
    channels_per_group: int | None = None
    lrn_beta: float | None = None
    lrn_blocks: tuple[int, ...] | None = None
    options: tuple[dict[str, Any], ...] | None = None  # of each normalization, if any has some
    network: str = "alexnet"
    pretrained: bool = False  # then `network` says where it comes from

    @property
    def imported(self) -> tuple[str, ...]:
        """The import paths of its parts that are not ours."""
        names = self.norms if self.pretrained else (*self.norms, self.network)
        return tuple(name for name in names if name not in (*BUILT_IN_NORMS, *BUILT_IN_NETWORKS))


class LesionRecipe(Section):
    edit: str
    blocks: tuple[int, ...] | None = None
    images: int  # at most, on which batch norm's statistics are estimated again
    parents_epochs: int


class Recipe(Section):
    """Fields at their default are left out of the key.

    So a new field needs a default that means "as before", and no default here may ever change.
    """

    version: int
    data: DataSpec
    network: NetworkRecipe
    epochs: int
    batch_size: int
    learning_rate: float
    drop_every: int
    momentum: float
    weight_decay: float
    augmentation: Augmentation
    precision: Precision
    divisive_weight_decay: float = 0.0
    drop_last: bool = False
    validation_resize: Literal["short-side", "square"] = "short-side"
    training_accuracy: Literal["running", "after-epoch"] = "running"
    calibrate: bool = False
    clip_norm: float | None = None
    lesion: LesionRecipe | None = None  # then it has no epochs, and its other settings are its parent's

    @property
    def key(self) -> str:
        return short_hash(self.model_dump(mode="json", exclude_defaults=True))

    @property
    def as_trained(self) -> "Recipe":
        """The recipe that trained its weights, which for a lesion is the parent's."""
        return self.model_copy(update={"epochs": self.lesion.parents_epochs, "lesion": None}) if self.lesion else self

    @property
    def imported(self) -> tuple[str, ...]:
        """The import paths of the network's parts that are not ours, and of a user's lesion."""
        edits = (self.lesion.edit,) if self.lesion and self.lesion.edit not in POOL_LESIONS else ()
        return *self.network.imported, *edits

    @property
    def is_stabilized(self) -> bool:
        return self.calibrate or self.clip_norm is not None

    def flat(self) -> dict[str, Any]:
        """Every setting under one name. An initial value that all blocks share stands once."""
        settings = self.model_dump(mode="json")
        data, network = settings.pop("data"), settings.pop("network")
        blocks = network.pop("divisive")
        for scalar in LOWER_BOUNDS:
            values = [block[scalar] for block in blocks or ()]
            network[f"initial_{scalar}"] = values[0] if len(set(values)) == 1 else values or None
        return {f"data.{name}": value for name, value in data.items()} | network | settings

    def differences_from(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """By the names of `flat`, this one's value and the other's."""
        own, others = self.flat(), other.flat()
        return {name: (own[name], others[name]) for name in own if own[name] != others[name]}

    def steps_per_epoch(self, images: int) -> int:
        return (math.floor if self.drop_last else math.ceil)(images / self.batch_size)

    def learning_rate_in(self, epoch: int) -> float:
        """Epochs count from 1."""
        return float(self.learning_rate / 10 ** min((epoch - 1) // self.drop_every, 300))
