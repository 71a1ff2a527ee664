"""From a study's settings to the recipe of one model on one data set."""

from typing import Any

from divnorm.config.fields import Role
from divnorm.config.recipe_sections import ModelException
from divnorm.config.study import Study
from divnorm.data.catalog import DATASETS, GENERATOR_VERSION, DataSpec
from divnorm.nn.architecture import BLOCKS, CANONICAL_NORMS
from divnorm.train.recipe import RECIPE_VERSION, NetworkRecipe, Recipe


def data_spec(study: Study, name: str) -> DataSpec:
    dataset, packing = DATASETS[name], study.packing
    settings: dict[str, Any] = {}
    if dataset.role == "imagenet" and packing.short_side:
        settings |= {"short_side": packing.short_side, "jpeg_quality": packing.jpeg_quality}
    if dataset.generated:
        settings |= {
            "per_class": packing.generated_per_class[dataset.role],
            "generator_version": GENERATOR_VERSION,
        }
    return DataSpec(name=name, **settings)


def network_recipe(study: Study, model: str, role: Role, initial: dict[str, float] | None = None) -> NetworkRecipe:
    """`initial` replaces some of the initial λ, α, β and k."""
    network, norms = study.network, study.models[model]
    exception = study.exceptions.get(role, {}).get(model, ModelException())
    settings: dict[str, Any] = {}
    if "divisive" in norms:
        usual = study.divisive.combined if _has_canonical_norm(norms) else study.divisive.alone
        values = usual.model_dump() | (exception.divisive.given() if exception.divisive else {}) | (initial or {})
        settings["divisive"] = [
            {name: value[block - 1] if isinstance(value, list) else value for name, value in values.items()}
            for block in BLOCKS
        ]
    if "group" in norms:
        settings |= network.model_dump(include={"channels_per_group" if network.channels_per_group else "groups"})
    if "lrn" in norms:
        settings |= {"lrn_beta": network.lrn_beta, "lrn_blocks": sorted(set(network.lrn_blocks))}
    return NetworkRecipe(
        layout=role,
        norms=tuple(norms),
        width=network.width[role],
        second_filter=exception.second_filter or network.second_filter[role],
        conv_init=network.conv_init,
        linear_init=network.linear_init,
        **settings,
    )


def recipe(study: Study, model: str, dataset: str, initial: dict[str, float] | None = None) -> Recipe:
    role, norms = DATASETS[dataset].role, study.models[model]
    settings = study.training.model_dump()
    if not _has_canonical_norm(norms):
        settings |= study.stabilizer.model_dump()
    settings = {name: value[role] if isinstance(value, dict) else value for name, value in settings.items()}
    # What cannot change this run must not change its key.
    settings["drop_every"] = min(settings["drop_every"], settings["epochs"])
    if "divisive" not in norms:
        del settings["divisive_weight_decay"]
    if role == "cifar100":
        del settings["validation_resize"]
    network = network_recipe(study, model, role, initial)
    return Recipe(version=RECIPE_VERSION, data=data_spec(study, dataset), network=network, **settings)


def _has_canonical_norm(norms: list[str]) -> bool:
    return any(norm in CANONICAL_NORMS for norm in norms)
