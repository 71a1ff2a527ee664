"""Checks that involve several settings, made once all sources are combined."""

from divnorm.errors import UserError, suggestion
from divnorm.nn.architecture import LAYOUTS, scaled
from divnorm.spec.analyses import SECTIONS_READ
from divnorm.spec.fields import PARTS, PaperPart
from divnorm.spec.study import PAPER_MODELS, Study

RESERVED_NAMES = ("runs", "recorded", "stamps", "logs")


def checked(study: Study) -> Study:
    """The study, with each model's name spelled as under `models`, and added models in alphabetical order."""
    if study.name.lower() in RESERVED_NAMES:
        raise UserError(f"name: {study.name!r} is taken by a folder in results. Choose another.")
    for setting in ("results_dir", "data_dir"):
        if {"{", "}"} & set(folder := str(getattr(study, setting))):
            raise UserError(f"{setting}: Snakemake takes the braces in {folder} for a wildcard. Name a link to it.")
    study = _respelled(study)
    parts = [part for part in PARTS if study.dataset_in(part)]
    if not parts:
        raise UserError("datasets: both are left out, so there is nothing to do.")
    for part in parts:
        _check_network(study, part)
    if plain := [model for model in study.sweep.models if "divisive" not in study.models[model]]:
        raise UserError(f"sweep.models: {plain[0]} has no divisive normalization to sweep.")
    if taken := [name for name in study.measurements if name in SECTIONS_READ or name == "all"]:
        raise UserError(f"measurements: the name {taken[0]!r} is taken. Choose another.")
    epochs = max(study.training.epochs[part] for part in parts)
    if max(study.keep_epochs, default=0) > epochs:
        raise UserError(f"keep_epochs: {max(study.keep_epochs)} is past the last epoch, {epochs}.")
    return study


def model_named(name: str, study: Study, setting: str) -> str:
    for model in study.models:
        if model.lower() == name.lower():
            return model
    raise UserError(f"{setting}: there is no model {name!r}. {suggestion(name, study.models)}")


def _respelled(study: Study) -> Study:
    def names(models: list[str], setting: str) -> list[str]:
        return [model_named(model, study, setting) for model in models]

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
            "models": {model: study.models[model] for model in (*PAPER_MODELS, *sorted(study.models))},
            "sweep": study.sweep.model_copy(update={"models": names(study.sweep.models, "sweep.models")}),
        }
    )


def _check_network(study: Study, part: PaperPart) -> None:
    network = study.network
    filters = [exception.second_filter for exception in study.exceptions.get(part, {}).values()]
    if even := [size for size in [network.second_filter[part], *filters] if size and size % 2 == 0]:
        raise UserError(f"second_filter: {even[0]} should be odd.")
    if any("group" in study.models[model] for model in study.models_in(part)):
        setting = "channels_per_group" if network.channels_per_group else "groups"
        divisor = network.channels_per_group or network.groups
        channels = [scaled(count, network.width[part]) for count in LAYOUTS[part].channels]
        if any(count % divisor for count in channels):
            raise UserError(f"network.{setting}: {divisor} should divide each block's channels, {channels}.")
