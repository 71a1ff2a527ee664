"""One run of a study: where it lives and what it is."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.spec.families import CONTROL, Norms
from divnorm.spec.recipe import Recipe


@dataclass(frozen=True)
class Run:
    model: str
    recipe: Recipe
    seed: int
    results_dir: Path
    stored_as: str | None = None  # the name that its folder starts with, if that is another model's
    is_control: bool = False
    signature: Norms | None = None  # if its normalizations do not tell it from the paper's models
    varied: dict[str, Any] = field(default_factory=dict, hash=False)  # its values of `vary`

    @property
    def norms(self) -> Norms:
        """What figures and claims know its model by."""
        return CONTROL if self.is_control else self.signature or self.recipe.network.norms

    @property
    def plain_name(self) -> str:
        """Its model's name, without the values of `vary`."""
        return self.model.partition(" (")[0]

    @property
    def dataset(self) -> str:
        return self.recipe.data.name

    @cached_property
    def id(self) -> str:
        """The run's folder under `<results_dir>/runs`."""
        return f"{self.dataset}/{self.stored_as or self.plain_name}-{self.recipe.key}/seed{self.seed}"

    @cached_property
    def folder(self) -> Path:
        return self.results_dir / "runs" / self.id

    @property
    def label(self) -> str:
        return f"{self.model} on {self.dataset}, seed {self.seed}"
