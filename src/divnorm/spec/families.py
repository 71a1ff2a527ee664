"""Which models and runs belong together in a figure or a claim, judged by their normalizations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from divnorm.spec.models import PRETRAINED
from divnorm.spec.study import Study

# A model's normalizations. A variant's are followed by marks that hold a "=", such as "network=resnet18".
Norms = tuple[str, ...]
Choice = Callable[[Norms], bool]
FAMILIES = ("batch", "group", "layer")
BASELINES: tuple[Norms, ...] = ((), ("divisive",))
# Stands for NoNorm with the stabilizer, so that it is never taken for NoNorm.
CONTROL: Norms = ("control",)


def everything(_norms: Norms) -> bool:
    return True


@dataclass(frozen=True)
class Selection:
    """The runs of some models on one data set, and the measurements of them that are wanted."""

    part: str
    models: Choice = everything
    measurements: tuple[str, ...] = ()
    sweep: bool = False
    control: bool = False  # the control joins, if the study has one
    repeat: bool = False  # only the seeds of `repeat_on_cifar`
    named: tuple[str, ...] | None = None  # only the models of these names
    epochs: bool = False  # the measurements of the kept epochs too

    def is_in(self, study: Study) -> bool:
        return bool(study.dataset_in(self.part)) and (study.repeat_on_cifar > 0 or not self.repeat)


def exactly(*wanted: Norms) -> Choice:
    return lambda norms: norms in wanted


def family(canonical: str) -> Choice:
    """NoNorm, Divisive, and every model with this canonical norm."""
    return lambda norms: _unmarked(norms) in BASELINES or canonical in norms


def or_pretrained(models: Choice) -> Choice:
    return lambda norms: models(norms) or PRETRAINED in norms


def all_but_lrn(norms: Norms) -> bool:
    """The paper has LRN only in Table 1."""
    return _unmarked(norms) != ("lrn",)


def divisive_alexnets(norms: Norms) -> bool:
    return "divisive" in norms and not any(norm.startswith("network=") for norm in norms)


def by_family(models: Mapping[str, Norms]) -> dict[str, list[str]]:
    """A panel's title and its models. Models of no family get a panel of their own, and so does another network."""
    networks = {
        model: norm.removeprefix("network=")
        for model in models
        for norm in models[model]
        if norm.startswith("network=")
    }
    others = {network: [model for model in networks if networks[model] == network] for network in networks.values()}
    alexnets = {model: norms for model, norms in models.items() if model not in networks}
    return (_by_canonical_norm(alexnets) if alexnets else {}) | others


def _unmarked(norms: Norms) -> Norms:
    return tuple(norm for norm in norms if "=" not in norm)


def _by_canonical_norm(models: Mapping[str, Norms]) -> dict[str, list[str]]:
    baselines = [model for model, norms in models.items() if _unmarked(norms) in BASELINES]
    members = {f"{name.capitalize()} norm": [model for model in models if name in models[model]] for name in FAMILIES}
    placed = {model for each in (baselines, *members.values()) for model in each}
    members["Other"] = [model for model in models if model not in placed]
    return {title: baselines + own for title, own in members.items() if own} or {"No canonical norm": baselines}
