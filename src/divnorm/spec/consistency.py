"""Checks that involve several settings, made once all sources are combined."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from divnorm.errors import UserError, suggestion
from divnorm.nn.architecture import LAYOUTS, STANDARD_CHANNELS, scaled
from divnorm.spec.analyses import EVERY_DATASET
from divnorm.spec.datasets import DATASETS
from divnorm.spec.fields import PARTS, PerPart
from divnorm.spec.lesions import POOL_LESIONS, Lesion
from divnorm.spec.study import PAPER_MODELS, Study

RESERVED_NAMES = ("runs", "recorded", "logs")


def checked(study: Study) -> Study:
    """The study, with each model's name spelled as under `models`, and added models in alphabetical order.

    Each added data set has its own value of every setting that goes by data set.
    """
    if study.name.lower() in RESERVED_NAMES:
        raise UserError(f"name: {study.name!r} is taken by a folder in results. Choose another.")
    for setting in ("results_dir", "data_dir"):
        if {"{", "}"} & set(folder := str(getattr(study, setting))):
            raise UserError(
                f"{setting}: Snakemake takes the braces in {folder} for a wildcard. Use a path without braces, such as "
                "a symbolic link to that folder."
            )
    _check_datasets(study)
    study = _with_datasets_named(_respelled(_filled(study, study, "")))
    parts = [part for part in study.parts if study.dataset_in(part)]
    if not parts:
        raise UserError("datasets: both are left out, so there is nothing to do. Keep cifar100 or imagenet.")
    for name in study.models:
        if lesion := study.lesion(name):
            _check_lesion(study, name, lesion)
    for part in parts:
        _check_network(study, part)
    _check_pretrained(study, parts)
    if plain := [model for model in study.sweep.models if "divisive" not in study.model(model).names]:
        raise UserError(f"sweep.models: {plain[0]} has no divisive normalization to sweep. Take it off the list.")
    epochs = max(study.training.epochs[part] for part in parts)
    if max(study.keep_epochs, default=0) > epochs and not any(".epochs" in name for name in study.vary):
        raise UserError(f"keep_epochs: {max(study.keep_epochs)} is past the last epoch, {epochs}.")
    return study


def model_named(name: str, study: Study, setting: str) -> str:
    known = [*study.models, *study.pretrained]
    for model in known:
        if model.lower() == name.lower():
            return model
    raise UserError(f"{setting}: there is no model {name!r}. {suggestion(name, known)}")


def _check_datasets(study: Study) -> None:
    for name, like in study.own_datasets.items():
        if name in (*map(study.dataset_in, PARTS), "cue_conflict", EVERY_DATASET):
            raise UserError(f"datasets: the name {name!r} is taken. Choose another.")
        if name in DATASETS and DATASETS[name].side != LAYOUTS[like].image_size:
            raise UserError(
                f"datasets.{name}: its images have {DATASETS[name].side} pixels, so it is not like {like}. Change its "
                "`like`."
            )


def _filled(section: Any, study: Study, prefix: str) -> Any:
    if isinstance(section, PerPart):
        if unknown := [name for name in section.own if name not in study.datasets.own]:
            raise UserError(f"unknown setting {prefix}{unknown[0]}. {suggestion(unknown[0], study.parts)}")
        lacking = {name: section[like] for name, like in study.own_datasets.items() if name not in section.own}
        return section.model_copy(update=lacking)
    inner = {name: _filled(each, study, f"{prefix}{name}.") for name, each in section if isinstance(each, BaseModel)}
    return section.model_copy(update=inner)


def _with_datasets_named(study: Study) -> Study:
    """For the user's measurements and figures, whose default is all data sets, and the first."""

    def part(name: str, setting: str) -> str:
        if name not in (*PARTS, *study.datasets.own):
            raise UserError(f"{setting}: there is no data set {name!r}. {suggestion(name, study.parts)}")
        return name

    measurements, figures = {}, {}
    for name, own in study.measurements.items():
        parts = study.parts if EVERY_DATASET in own.datasets else own.datasets
        setting = f"measurements.{name}"
        if own.by and not own.value:
            raise UserError(f"{setting}: `by` needs a `value`. Set `value` to the column that you want to compare.")
        models = own.models and [model_named(model, study, f"{setting}.models") for model in own.models]
        measurements[name] = own.model_copy(
            update={"datasets": [part(each, setting) for each in parts], "models": models}
        )
    for name, figure in study.figures.items():
        first = figure.dataset or next(filter(study.dataset_in, study.parts), PARTS[0])
        figures[name] = figure.model_copy(update={"dataset": part(first, f"figures.{name}")})
    return study.model_copy(update={"measurements": measurements, "figures": figures})


def _respelled(study: Study) -> Study:
    def names(models: list[str], setting: str) -> list[str]:
        return [model_named(model, study, setting) for model in models]

    def written(model: str) -> Any:
        if not (lesion := study.lesion(model)):
            return study.models[model]
        return replace(lesion, parent=model_named(lesion.parent, study, f"models.{model}.from")).written

    exceptions = {
        part: dict(zip(names(list(by_model), f"exceptions.{part}"), by_model.values(), strict=True))
        for part, by_model in study.exceptions.items()
    }
    return study.model_copy(
        update={
            "only_models": study.only_models and names(study.only_models, "only_models"),
            "imagenet_only": names(study.imagenet_only, "imagenet_only"),
            "exceptions": exceptions,
            "stabilizer": study.stabilizer.model_copy(
                update={"without": names(study.stabilizer.without, "stabilizer.without")}
            ),
            "models": {model: written(model) for model in (*PAPER_MODELS, *sorted(study.models))},
            "sweep": study.sweep.model_copy(update={"models": names(study.sweep.models, "sweep.models")}),
        }
    )


def _check_lesion(study: Study, name: str, lesion: Lesion) -> None:
    setting, parent = f"models.{name}", lesion.parent
    if parent not in study.models or study.lesion(parent):
        kind = "a lesion itself" if parent in study.models else "pretrained"
        raise UserError(f"{setting}: {parent} is {kind}. `from` should name a model that the study trains.")
    if lesion.edit in POOL_LESIONS:
        if not (blocks := study.model(parent).divisive_blocks):
            raise UserError(
                f"{setting}: `{lesion.edit}` changes the pool of the divisive layer, which {parent} does not have. "
                "Lesion a model that has `divisive`, or give the import path of an edit of your own."
            )
        if lacking := sorted(set(lesion.blocks or ()) - blocks):
            raise UserError(
                f"{setting}: {parent} has no divisive layer in block {lacking[0]}. Take it out of `blocks`."
            )
    of_training = {f"exceptions.{part}": list(models) for part, models in study.exceptions.items()}
    for other, models in (
        of_training | {"sweep.models": study.sweep.models, "stabilizer.without": study.stabilizer.without}
    ).items():
        if name in models:
            raise UserError(
                f"{other}: {name} is a lesion, and is not trained. Name the model that it is made from, {parent}."
            )


def _check_network(study: Study, part: str) -> None:
    network, like = study.network, study.like(part)
    filters = [exception.second_filter for exception in study.exceptions.get(like, {}).values()]
    if even := [size for size in [network.second_filter[part], *filters] if size and size % 2 == 0]:
        raise UserError(f"second_filter: {even[0]} should be odd.")
    for model in map(study.model, study.models_in(part)):
        if "group" in model.names and not model.has_own_network:
            setting = "channels_per_group" if network.channels_per_group else "groups"
            divisor = network.channels_per_group or network.groups
            full_width = LAYOUTS[like].channels if model.network == "alexnet" else STANDARD_CHANNELS
            channels = [scaled(count, network.width[part]) for count in full_width]
            if any(count % divisor for count in channels):
                raise UserError(f"network.{setting}: {divisor} should divide each block's channels, {channels}.")


def _check_pretrained(study: Study, parts: list[str]) -> None:
    if twice := [name for name in study.pretrained if name.lower() in map(str.lower, study.models)]:
        raise UserError(f"pretrained: {twice[0]} is also the name of one of the `models`. Choose another.")
    if study.pretrained and "imagenet" not in map(study.like, parts):
        raise UserError("pretrained: these models are measured on photographs, so set datasets.imagenet.")
    if swept := [name for name in study.sweep.models if name in study.pretrained]:
        raise UserError(f"sweep.models: {swept[0]} is pretrained, and has nothing to sweep. Take it off the list.")
