"""The runs and data sets that a study needs, and where their files are."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from divnorm.results.record import is_finished
from divnorm.results.run import Run
from divnorm.spec.families import Norms, Selection
from divnorm.spec.models import PRETRAINED
from divnorm.spec.recipe import Recipe
from divnorm.spec.resolve import control_recipe, data_spec, pretrained_recipe, recipe
from divnorm.spec.site import Download
from divnorm.spec.study import Study
from divnorm.spec.vary import crossed, label, varied_recipes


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
        self.control_runs = {name: self._control_runs(part) for name, part in parts.items()}
        self.sweep_runs = self._sweep_runs() if study.dataset_in("cifar100") else []
        # By id, so a sweep cell that equals a main run is that run.
        groups = *self.main_runs.values(), *self.control_runs.values(), self.sweep_runs
        self.runs = {run.id: run for runs in groups for run in runs}

    def select(self, selection: Selection) -> list[Run]:
        """A model without divisive normalization has nothing to sweep, and joins the sweep with its main runs."""
        dataset = self.study.dataset_in(selection.part) or ""
        runs = self.main_runs.get(dataset, [])
        if selection.sweep:
            runs = self.sweep_runs + [run for run in runs if not run.recipe.network.divisive]
        runs = [run for run in runs if selection.models(run.norms)]
        runs += self.control_runs.get(dataset, []) if selection.control else []
        runs = [run for run in runs if selection.named is None or run.model in selection.named]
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

    def _main_runs(self, part: str) -> list[Run]:
        study, runs = self.study, []
        for model in study.models_in(part):
            usual = recipe(study, model, part)
            for values, settings in varied_recipes(self._crossed, model, part):
                name = label(model, values)
                # The claims rest only on the combination that the study has without `vary`.
                marks = () if settings == usual else (f"vary={name.removeprefix(model)}",)
                found = self._seeds(model, settings, study.seeds_in(part), (*study.model(model).signature, *marks))
                runs += [replace(run, model=name, varied=values) for run in found] if values else found
        for model, source in study.pretrained.items() if study.like(part) == "imagenet" else ():
            runs += self._seeds(model, pretrained_recipe(study, model, part), [0], (PRETRAINED, f"network={source}"))
        return runs

    def _control_runs(self, part: str) -> list[Run]:
        settings, name = control_recipe(self.study, part), "NoNormControl"
        while name in self.study.models:
            name += "_"
        is_needed = {(), ("divisive",)} <= {run.norms for run in self.main_runs[str(self.study.dataset_in(part))]}
        runs = self._seeds(name, settings, self.study.seeds_in(part)) if settings and is_needed else []
        return [replace(run, is_control=True) for run in runs]

    def _sweep_runs(self) -> list[Run]:
        study, sweep = self.study, self.study.sweep
        models = [model for model in sweep.models if model in study.models_in("cifar100")]
        cells = [
            (model, recipe(study, model, "cifar100", {"lam": lam, "k": k}))
            for model, lam, k in product(models, sorted(sweep.lam), sorted(sweep.k))
        ]
        return [
            run
            for model, settings in cells
            for run in self._seeds(model, settings, range(sweep.seeds), study.model(model).signature)
        ]

    def _seeds(self, model: str, settings: Recipe, seeds: Iterable[int], signature: Norms = ()) -> list[Run]:
        """A run is known by its recipe's key. If it is stored under another model's name, it is used from there."""
        results, key = self.study.results_dir, settings.key
        stored = sorted((results / "runs" / settings.data.name).glob(f"*-{key}"))
        names = [folder.name.removesuffix(f"-{key}") for folder in stored]
        names = sorted(names, key=lambda name: name != model) or [self._first_names.setdefault(key, model)]

        def furthest(seed: int) -> Run:
            runs = [Run(model, settings, seed, results, name, signature=signature) for name in names]
            return max(runs, key=lambda run: (is_finished(run.folder), run.folder.exists())) if runs[1:] else runs[0]

        return [furthest(seed) for seed in seeds]
