"""From a study's settings to the recipe of one model on one data set."""

from typing import Any

from divnorm.nn.architecture import BLOCKS, LAYOUTS, LOWER_BOUNDS
from divnorm.spec.datasets import BLURRED, DATASETS, GENERATOR_VERSION, DataSpec
from divnorm.spec.fields import PerPart, Section
from divnorm.spec.recipe import RECIPE_VERSION, LesionRecipe, NetworkRecipe, Recipe
from divnorm.spec.recipe_sections import ModelException
from divnorm.spec.study import Study

# In place of the settings that cannot change a network, and so must not change its key.
_AS_IT_COMES: dict[str, Any] = {"width": 1.0, "second_filter": 3, "conv_init": "pytorch", "linear_init": "pytorch"}
IMAGES_AFTER_A_LESION = 8192


def data_spec(study: Study, part: str) -> DataSpec:
    name, packing = str(study.dataset_in(part)), study.packing
    is_built_in = name in DATASETS and part != BLURRED  # a study may have added a set of that name before we did
    settings: dict[str, Any] = {} if is_built_in else {"side": LAYOUTS[study.like(part)].image_size}
    dataset = DataSpec(name=name, **settings).dataset
    if dataset.photos and packing.short_side:
        settings |= {"short_side": packing.short_side, "jpeg_quality": packing.jpeg_quality}
    if dataset.generated:
        settings |= {
            "per_class": packing.generated_per_class[part],
            "generator_version": GENERATOR_VERSION,
        }
    return DataSpec(name=name, **settings)


def network_recipe(study: Study, name: str, part: str, cell: dict[str, float] | None = None) -> NetworkRecipe:
    """`cell` has the initial λ and k of a run of the sweep."""
    network, model, like = study.network, study.model(name), study.like(part)
    exception = study.exceptions.get(like, {}).get(name, ModelException())
    settings: dict[str, Any] = dict(_AS_IT_COMES)
    if not model.has_own_network:
        settings |= {"width": network.width[part], "conv_init": network.conv_init, "linear_init": network.linear_init}
    if model.network == "alexnet":
        settings["second_filter"] = exception.second_filter or network.second_filter[part]
    usual = (study.divisive.combined if model.has_canonical_norm else study.divisive.alone).model_dump()
    if cell and not model.has_canonical_norm:
        usual["alpha"] = study.sweep.alpha_alone
    options = [dict(norm.options) for norm in model.norms]
    for number, own in enumerate(each for each, norm in zip(options, model.names, strict=True) if norm == "divisive"):
        values = usual | {scalar: own.pop(scalar) for scalar in LOWER_BOUNDS if scalar in own}
        values |= (exception.divisive.given() if exception.divisive else {}) | (cell or {})
        (own if number else settings)["initial" if number else "divisive"] = [
            {scalar: value[block - 1] if isinstance(value, list) else value for scalar, value in values.items()}
            for block in BLOCKS
        ]
    if "group" in model.names:
        settings |= network.model_dump(include={"channels_per_group" if network.channels_per_group else "groups"})
    if "lrn" in model.names:
        settings |= {"lrn_beta": network.lrn_beta, "lrn_blocks": sorted(set(network.lrn_blocks))}
    settings["options"] = options if any(options) else None
    return NetworkRecipe(layout=like, norms=model.names, network=model.network, **settings)


def recipe(study: Study, name: str, part: str, cell: dict[str, float] | None = None) -> Recipe:
    if lesion := study.lesion(name):
        parent = recipe(study, lesion.parent, part)
        edit = LesionRecipe(
            edit=lesion.edit, blocks=lesion.blocks, images=IMAGES_AFTER_A_LESION, parents_epochs=parent.epochs
        )
        return parent.model_copy(update={"epochs": 0, "lesion": edit})
    data, model = data_spec(study, part), study.model(name)
    settings = _values_in(study.training, part)
    # A user's own network may have any normalization inside it, and its own initial weights.
    is_exempt = model.has_canonical_norm or model.has_own_network or name in study.stabilizer.without
    if not is_exempt and (not cell or study.sweep.stabilizer):
        settings |= {"calibrate": study.stabilizer.calibrate[part], "clip_norm": study.stabilizer.clip_norm[part]}
    # What cannot change this run must not change its key.
    settings["drop_every"] = min(settings["drop_every"], settings["epochs"])
    network = network_recipe(study, name, part, cell)
    if "divisive" not in model.names and not network.imported:  # a user's part may hold the layer
        del settings["divisive_weight_decay"]
    if not data.dataset.photos:
        del settings["validation_resize"]
    return Recipe(version=RECIPE_VERSION, data=data, network=network, **settings)


def pretrained_recipe(study: Study, name: str, part: str) -> Recipe:
    """A run of no epochs: it stores the weights, and scores them on the validation images."""
    network = NetworkRecipe(
        layout="imagenet", norms=(), network=study.pretrained[name], pretrained=True, **_AS_IT_COMES
    )
    return Recipe(
        version=RECIPE_VERSION,
        data=data_spec(study, part),
        network=network,
        epochs=0,
        batch_size=32,
        learning_rate=0,
        drop_every=1,
        momentum=0,
        weight_decay=0,
        augmentation="flip",
        precision="float32",
        validation_resize=study.training.validation_resize,
    )


def _values_in(section: Section, part: str) -> dict[str, Any]:
    return {name: value[part] if isinstance(value, PerPart) else value for name, value in section}
