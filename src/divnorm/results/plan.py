"""The runs and data sets that a study needs, and where their files are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from divnorm.errors import UserError, suggestion
from divnorm.results.record import is_finished
from divnorm.spec.families import Norms, Selection, Traits
from divnorm.spec.models import Model
from divnorm.spec.recipe import Recipe
from divnorm.spec.resolve import data_spec, pretrained_recipe, recipe
from divnorm.spec.site import Download
from divnorm.spec.study import Study
from divnorm.spec.vary import crossed, label, varied_recipes


@dataclass(frozen=True)
class Run:
    """One run of a study: what it is and where it lives."""

    name: str  # of its model in the study's file
    recipe: Recipe
    seed: int
    results_dir: Path
    stored_as: str | None = None  # the name that its folder starts with, if that is another model's
    changes: tuple[str, ...] = ()  # as in Traits
    varied: dict[str, Any] = field(default_factory=dict, hash=False)  # its values of `vary`
    parent: "Run | None" = None  # the run that it is a lesion of

    @property
    def model(self) -> str:
        """As tables and figures show it."""
        return label(self.name, self.varied)

    @property
    def norms(self) -> Norms:
        return self.recipe.network.norms

    @cached_property
    def traits(self) -> Traits:
        network = self.recipe.network
        return Traits(network.norms, network.network, network.pretrained, self.changes)

    @property
    def dataset(self) -> str:
        return self.recipe.data.name

    @cached_property
    def id(self) -> str:
        """The run's folder under `<results_dir>/runs`."""
        return f"{self.dataset}/{self.stored_as or self.name}-{self.recipe.key}/seed{self.seed}"

    @cached_property
    def folder(self) -> Path:
        return self.results_dir / "runs" / self.id

    @property
    def label(self) -> str:
        return f"{self.model} on {self.dataset}, seed {self.seed}"


class Plan:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.folder = study.results_dir / study.name
        self.outputs = self.folder / "partial" if study.partial else self.folder
        self._first_names: dict[str, str] = {}
        parts = {name: part for part in study.parts if (name := study.dataset_in(part))}
        self.datasets = {name: data_spec(study, part) for name, part in parts.items()}
        self._crossed = crossed(study)
        self.main_runs = {name: self._main_runs(part) for name, part in parts.items()}
        self.sweep_runs = self._sweep_runs() if study.dataset_in("cifar100") else []
        # By id, so a sweep cell that equals a main run is that run.
        self.runs = {run.id: run for runs in (*self.main_runs.values(), self.sweep_runs) for run in runs}
        self.pairs = self._pairs()

    def select(self, selection: Selection) -> list[Run]:
        """A model without divisive normalization has nothing to sweep, and joins the sweep with its main runs."""
        if not selection.is_in(self.study):
            return []
        runs = self.main_runs[str(self.study.dataset_in(selection.part))]
        if selection.sweep:
            runs = self.sweep_runs + [run for run in runs if not run.recipe.network.divisive]
        runs = [run for run in runs if selection.models(run.traits.marked) and (selection.lesions or not run.parent)]
        runs = [run for run in runs if selection.named is None or run.model in selection.named]
        for name in selection.measurements:
            if (own := self.study.measurements.get(name)) and own.models is not None:
                runs = [run for run in runs if run.name in own.models]
        repeated = self.study.seeds_in("cifar100")[: self.study.repeat_on_cifar]
        return [run for run in runs if not selection.repeat or run.seed in repeated]

    def run_at(self, run_id: str) -> Run:
        """Also if another study has since begun the same run under another name."""
        if run_id in self.runs:
            return self.runs[run_id]
        name, _, ending = run_id.partition("/")[2].rpartition("-")
        for run in self.runs.values():
            if run.id.endswith(f"-{ending}"):
                return replace(run, stored_as=name)
        raise KeyError(f"The study {self.study.name} has no run {run_id}.")

    def packed(self, dataset: str) -> Path:
        return self.datasets[dataset].folder(self.study.data_dir)

    def training_log(self, run_id: str) -> Path:
        return self.folder / "logs" / "train" / f"{run_id}.log"

    def source(self, dataset: str) -> Path | None:
        """The user's own copy, if they named one."""
        path: Path | None = dict(self.study.sources).get(dataset)
        return path

    def download(self, dataset: str) -> Download | None:
        """What to fetch, if the data set is public and the user has no copy."""
        return None if self.source(dataset) else dict(self.study.downloads).get(dataset)

    def archive(self, dataset: str) -> Path:
        return self.study.data_dir / "downloads" / f"{dataset}.tar.gz"

    def pairs_that_ask_why(self, dataset: str) -> list[tuple[str, str]]:
        """Each lesion with its baselines under `compare`, or else with its control. Then the trained controls, which
        are the pairs of `compare` that set a variant of the layer against the layer or another variant."""
        runs = {run.model: run for run in self.main_runs[dataset]}
        compared = self.pairs.get(dataset, [])
        lesions = [
            pair
            for lesion, control in self._labelled(_lesions_and_controls(self.study, dataset), dataset)
            for pair in [pair for pair in compared if pair[0] == lesion] or [(lesion, control)]
        ]
        # Sorting is stable, so the lesions that `compare` leaves out come last.
        lesions.sort(key=lambda pair: compared.index(pair) if pair in compared else len(compared))
        return lesions + [pair for pair in compared if _is_trained_control(runs[pair[0]], runs[pair[1]])]

    def _pairs(self) -> dict[str, list[tuple[str, str]]]:
        """By data set, the models that the comparisons set against each other. Data sets without any are left out."""
        known = dict.fromkeys([*self.study.models, *(run.model for runs in self.main_runs.values() for run in runs)])
        # A model that `only_models` leaves out is known, and its pairs are left out with it.
        for name in (name for pair in self.study.compare for name in pair):
            if name.lower() not in map(str.lower, known):
                raise UserError(f"compare: there is no model {name!r}. {suggestion(name, known)}")
        return {dataset: pairs for dataset in self.datasets if (pairs := self._pairs_on(dataset))}

    def _pairs_on(self, dataset: str) -> list[tuple[str, str]]:
        usual = [*_with_and_without_divisive(self.study), *_lesions_and_controls(self.study, dataset)]
        return self._labelled(self.study.compare or usual, dataset)

    def _labelled(self, names: Iterable[Sequence[str]], dataset: str) -> list[tuple[str, str]]:
        """Under `vary`, a pair of plain names stands for one pair under each combination."""
        models = {run.model: run for run in self.main_runs[dataset]}

        def named(name: str) -> list[Run]:
            return [run for run in models.values() if name.lower() in (run.model.lower(), run.name.lower())]

        pairs = []
        for first, second in names:
            found = list(product(named(first), named(second)))
            pairs += [(one.model, other.model) for one, other in found if len(found) == 1 or _varied_alike(one, other)]
        return [(first, second) for first, second in dict.fromkeys(pairs) if first != second]

    def _main_runs(self, part: str) -> list[Run]:
        study, runs = self.study, []
        for model in study.models_in(part):
            usual = recipe(study, model, part)
            for values, settings in varied_recipes(self._crossed, model, part):
                # The claims rest only on the combination that the study has without `vary`.
                varied = () if settings == usual else (f"vary={label('', values)}",)
                found = self._seeds(model, settings, study.seeds_in(part), (*study.model(model).options, *varied))
                if lesion := study.lesion(model):
                    parents = self._seeds(lesion.parent, settings.as_trained, study.seeds_in(part))
                    changes = *found[0].changes, f"lesion={lesion.edit}"
                    found = [
                        replace(run, changes=changes, parent=each) for run, each in zip(found, parents, strict=True)
                    ]
                runs += [replace(run, varied=values) for run in found] if values else found
        for model in study.pretrained if study.like(part) == "imagenet" else ():
            runs += self._seeds(model, pretrained_recipe(study, model, part), [0])
        return runs

    def _sweep_runs(self) -> list[Run]:
        study, sweep, runs = self.study, self.study.sweep, []
        models = [model for model in sweep.models if model in study.models_in("cifar100")]
        for model, lam, k in product(models, sorted(sweep.lam), sorted(sweep.k)):
            settings = recipe(study, model, "cifar100", {"lam": lam, "k": k})
            runs += self._seeds(model, settings, range(sweep.seeds), study.model(model).options)
        return runs

    def _seeds(self, model: str, settings: Recipe, seeds: Iterable[int], changes: tuple[str, ...] = ()) -> list[Run]:
        """A run is known by its recipe's key. If it is stored under another model's name, it is used from there."""
        results, key = self.study.results_dir, settings.key
        stored = sorted((results / "runs" / settings.data.name).glob(f"*-{key}"))
        names = [folder.name.removesuffix(f"-{key}") for folder in stored]
        names = sorted(names, key=lambda name: name != model) or [self._first_names.setdefault(key, model)]

        def furthest(seed: int) -> Run:
            runs = [Run(model, settings, seed, results, name, changes) for name in names]
            return max(runs, key=lambda run: (is_finished(run.folder), run.folder.exists())) if runs[1:] else runs[0]

        return [furthest(seed) for seed in seeds]


def _varied_alike(one: Run, other: Run) -> bool:
    return all(other.varied.get(name, value) == value for name, value in one.varied.items())


def _is_trained_control(one: Run, other: Run) -> bool:
    """Whether both are trained, with the same network and normalizations. One may square in place of the layer."""
    first, second = (["divisive" if norm == "square" else norm for norm in run.norms] for run in (one, other))
    are_alike = first == second and one.traits.network == other.traits.network and one.varied == other.varied
    return are_alike and "divisive" in first and not (one.parent or other.parent)


def _with_and_without_divisive(study: Study) -> Iterator[tuple[str, str]]:
    models = {name: study.model(name) for name in study.models if not study.lesion(name)}
    for name, model in models.items():
        base = Model(model.network, tuple(norm for norm in model.norms if norm.name != "divisive"))
        yield from ((name, other) for other in models if models[other] == base != model)


def _lesions_and_controls(study: Study, dataset: str) -> Iterator[tuple[str, str]]:
    """A lesion's control is the `intact` lesion of its parent, or failing that the parent."""
    lesions = {name: lesion for name in study.models_in(study.part_of(dataset)) if (lesion := study.lesion(name))}
    intact = {lesion.parent: name for name, lesion in lesions.items() if lesion.edit == "intact"}
    for name, lesion in lesions.items():
        yield name, lesion.parent if lesion.edit == "intact" else intact.get(lesion.parent, lesion.parent)
