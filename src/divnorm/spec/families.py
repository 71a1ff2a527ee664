"""Which models and runs belong together in a figure or a claim, judged by what they are and not by their names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from divnorm.spec.study import Study

Norms = tuple[str, ...]
# How a rule chooses its models: a test of `Traits.marked`.
Choice = Callable[[tuple[str, ...]], bool]
FAMILIES = ("batch", "group", "layer")
BASELINES: tuple[Norms, ...] = ((), ("divisive",))
_PRETRAINED = "pretrained"


@dataclass(frozen=True)
class Traits:
    """What a model is, whatever it is called."""

    norms: Norms
    network: str = "alexnet"
    pretrained: bool = False
    # The options of its normalizations, its lesion, and values of `vary` that are not the study's own, as NAME=TEXT.
    changes: tuple[str, ...] = ()

    @property
    def marked(self) -> tuple[str, ...]:
        """The normalizations, then a mark for all that sets a variant apart, so that `exactly` never picks one."""
        network = () if self.network == "alexnet" else (f"network={self.network}",)
        return *((_PRETRAINED,) if self.pretrained else self.norms), *self.changes, *network


def everything(_marked: tuple[str, ...]) -> bool:
    return True


@dataclass(frozen=True)
class Selection:
    """The runs of some models on one data set, and the measurements of them that are wanted."""

    part: str
    models: Choice = everything
    measurements: tuple[str, ...] = ()
    sweep: bool = False
    repeat: bool = False  # only the seeds of `repeat_on_cifar`
    named: tuple[str, ...] | None = None  # only the models of these names
    epochs: bool = False  # the measurements of the kept epochs too
    where_possible: bool = False  # not the runs that lack both a measurement and the weights to make it
    lesions: bool = False  # the lesioned models too, which are none of the paper's business

    def is_in(self, study: Study) -> bool:
        is_repeated = study.repeat_on_cifar > 0 and (study.simulate_on_cifar or not self.is_simulated)
        return bool(study.dataset_in(self.part)) and (is_repeated or not self.repeat)

    @property
    def is_simulated(self) -> bool:
        return "manifolds_simulated" in self.measurements


def exactly(*wanted: Norms) -> Choice:
    return lambda marked: marked in wanted


def family(canonical: str) -> Choice:
    """NoNorm, Divisive, and every model with this canonical norm."""
    return lambda marked: _without_marks(marked) in BASELINES or canonical in marked


def or_pretrained(models: Choice) -> Choice:
    return lambda marked: models(marked) or _PRETRAINED in marked


def all_but_lrn(marked: tuple[str, ...]) -> bool:
    """The paper has LRN only in Table 1."""
    return _without_marks(marked) != ("lrn",)


def divisive_alexnets(marked: tuple[str, ...]) -> bool:
    return "divisive" in marked and not any(mark.startswith("network=") for mark in marked)


def _without_marks(marked: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in marked if "=" not in name)


def by_family(models: Mapping[str, Traits]) -> dict[str, list[str]]:
    """A panel's title and its models. Models of no family get a panel of their own, and so does another network."""
    networks = dict.fromkeys(traits.network for traits in models.values() if traits.network != "alexnet")
    others = {network: [model for model in models if models[model].network == network] for network in networks}
    alexnets = {model: traits.norms for model, traits in models.items() if traits.network == "alexnet"}
    return (_by_canonical_norm(alexnets) if alexnets else {}) | others


def _by_canonical_norm(models: Mapping[str, Norms]) -> dict[str, list[str]]:
    baselines = [model for model, norms in models.items() if norms in BASELINES]
    members = {f"{name.capitalize()} norm": [model for model in models if name in models[model]] for name in FAMILIES}
    placed = {model for each in (baselines, *members.values()) for model in each}
    members["Other"] = [model for model in models if model not in placed]
    return {title: baselines + own for title, own in members.items() if own} or {"No canonical norm": baselines}
