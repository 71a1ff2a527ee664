"""`vary`: a model under each combination of some settings."""

import json
import math
from functools import reduce
from itertools import combinations, product
from typing import Any, NamedTuple

from divnorm.errors import UserError
from divnorm.spec.consistency import checked
from divnorm.spec.merge import overlay
from divnorm.spec.recipe import Recipe
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study
from divnorm.spec.yaml_file import MAX_DEPTH, TOO_DEEP

SECTIONS = ("training", "network", "divisive", "stabilizer", "exceptions")
MAX_COMBINATIONS = 256
Values = dict[str, Any]  # by the setting's dotted name


class VariedRecipe(NamedTuple):
    values: Values  # of the varied settings that affect the model
    recipe: Recipe


def count_combinations(study: Study) -> int:
    """Refuses too many, before any is made."""
    count = math.prod(len(values) for values in study.vary.values() if values)
    if count > MAX_COMBINATIONS:
        raise UserError(
            f"vary: {count:,} combinations are more than {MAX_COMBINATIONS}. Vary fewer settings or values."
        )
    return count


def crossed(study: Study) -> list[tuple[Values, Study]]:
    """The study under each combination. Without `vary`, that is the study itself."""
    if not (varied := {name: values for name, values in study.vary.items() if values}):
        return [({}, study)]
    count_combinations(study)
    for name, values in varied.items():
        if name.count(".") >= MAX_DEPTH:
            raise UserError(f"vary: {TOO_DEEP}.")
        if name.partition(".")[0] not in SECTIONS:
            raise UserError(
                f"vary: {name} cannot be varied. Only the settings under {', '.join(SECTIONS)} can. Write two studies "
                "instead, and use `divnorm compare`."
            )
        if any(one == other for one, other in combinations(values, 2)):
            raise UserError(f"vary: {name} has a value twice.")
    every = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    return [(values, checked(reduce(_with_value, values.items(), study))) for values in every]


def varied_recipes(studies: list[tuple[Values, Study]], model: str, part: str) -> list[VariedRecipe]:
    """Each different recipe once: varying the initial λ leaves one Batch."""
    every = [VariedRecipe(values, recipe(study, model, part)) for values, study in studies]

    def matters(name: str) -> bool:
        first: dict[str, Recipe] = {}
        return any(first.setdefault(repr(values | {name: None}), own) != own for values, own in every)

    names = list(filter(matters, every[0].values))
    kept = [VariedRecipe({name: values[name] for name in names}, own) for values, own in every]
    return list({repr(each.values): each for each in kept}.values())


def label(model: str, values: Values) -> str:
    """
    >>> label("Batch", {"training.learning_rate": 0.003, "stabilizer.clip_norm": None}), label("Batch", {})
    ('Batch (learning_rate=0.003, clip_norm=null)', 'Batch')
    """
    settings = ", ".join(f"{name.partition('.')[2]}={value_as_text(value)}" for name, value in values.items())
    return f"{model} ({settings})" if values else model


def value_as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _with_value(study: Study, setting: tuple[str, Any]) -> Study:
    name, value = setting
    if isinstance(value, dict):
        raise UserError(f"vary: the values of {name} cannot be mappings. Vary {name}.{next(iter(value), '')} instead.")
    return overlay(study, reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), value), "vary")
