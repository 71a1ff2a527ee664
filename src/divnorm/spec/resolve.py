"""From a study's settings to the recipe of one model on one data set."""

from typing import Any

from divnorm.nn.architecture import BLOCKS, CANONICAL_NORMS
from divnorm.spec.datasets import DATASETS, GENERATOR_VERSION, DataSpec
from divnorm.spec.fields import PaperPart
from divnorm.spec.recipe import RECIPE_VERSION, NetworkRecipe, Recipe
from divnorm.spec.recipe_sections import ModelException
from divnorm.spec.study import Study


def data_spec(study: Study, part: PaperPart) -> DataSpec:
    name = getattr(study.datasets, part)
    dataset, packing = DATASETS[name], study.packing
    settings: dict[str, Any] = {}
    if dataset.photos and packing.short_side:
        settings |= {"short_side": packing.short_side, "jpeg_quality": packing.jpeg_quality}
    if dataset.generated:
        settings |= {
            "per_class": packing.generated_per_class[part],
            "generator_version": GENERATOR_VERSION,
        }
    return DataSpec(name=name, **settings)


def network_recipe(study: Study, model: str, part: PaperPart, initial: dict[str, float] | None = None) -> NetworkRecipe:
    """`initial` replaces some of the initial λ, α, β and k."""
    network, norms = study.network, study.models[model]
    exception = study.exceptions.get(part, {}).get(model, ModelException())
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
        layout=part,
        norms=tuple(norms),
        width=network.width[part],
        second_filter=exception.second_filter or network.second_filter[part],
        conv_init=network.conv_init,
        linear_init=network.linear_init,
        **settings,
    )


def recipe(
    study: Study, model: str, part: PaperPart, initial: dict[str, float] | None = None, *, stabilizer: bool = True
) -> Recipe:
    data, norms = data_spec(study, part), study.models[model]
    settings = study.training.model_dump()
    if stabilizer and not _has_canonical_norm(norms) and model not in study.stabilizer.without:
        settings |= study.stabilizer.model_dump(exclude={"without"})
    settings = {name: value[part] if isinstance(value, dict) else value for name, value in settings.items()}
    # What cannot change this run must not change its key.
    settings["drop_every"] = min(settings["drop_every"], settings["epochs"])
    if "divisive" not in norms:
        del settings["divisive_weight_decay"]
    if not data.dataset.photos:
        del settings["validation_resize"]
    network = network_recipe(study, model, part, initial)
    return Recipe(version=RECIPE_VERSION, data=data, network=network, **settings)


def control_recipe(study: Study, part: PaperPart) -> Recipe | None:
    """NoNorm with the stabilizer, if the study would otherwise compare Divisive with it against NoNorm without."""
    first = {tuple(study.models[model]): model for model in reversed(study.models_in(part))}
    if () not in first or ("divisive",) not in first:
        return None
    plain, helped = recipe(study, first[()], part), recipe(study, first["divisive",], part)
    if plain.is_stabilized or not helped.is_stabilized:
        return None
    return plain.model_copy(update={"calibrate": helped.calibrate, "clip_norm": helped.clip_norm})


def _has_canonical_norm(norms: list[str]) -> bool:
    return any(norm in CANONICAL_NORMS for norm in norms)
