"""The runs and data sets that a study needs, and where their files are."""

from functools import cached_property
from itertools import product
from pathlib import Path

from divnorm.config.fields import ROLES
from divnorm.config.resolve import data_spec, recipe
from divnorm.config.site import Download
from divnorm.config.study import Study
from divnorm.data.catalog import DATASETS, DataSpec
from divnorm.train.run import Run

RECEIPT = "receipt.json"


class Plan:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.folder = study.results_dir / study.name
        self.outputs = self.folder / "partial" if study.partial else self.folder
        self.datasets: dict[str, DataSpec] = {
            name: data_spec(study, name) for role in ROLES if (name := study.dataset_in(role))
        }
        self.main_runs = {dataset: self._main_runs(dataset) for dataset in self.datasets}

    @cached_property
    def runs(self) -> dict[str, Run]:
        """By id, so a sweep cell that equals a main run is that run."""
        return {run.id: run for runs in (*self.main_runs.values(), self.sweep_runs) for run in runs}

    @cached_property
    def sweep_runs(self) -> list[Run]:
        study, sweep, dataset = self.study, self.study.sweep, self.study.dataset_in("cifar100")
        models = [model for model in sweep.models if model in study.models_in("cifar100")]
        return [
            Run(model, recipe(study, model, dataset, {"lam": lam, "k": k}), seed, study.results_dir)
            for model, lam, k, seed in product(models, sorted(sweep.lam), sorted(sweep.k), range(sweep.seeds))
            if dataset
        ]

    def packed(self, dataset: str) -> Path:
        return self.datasets[dataset].folder(self.study.data_dir)

    def packed_receipt(self, dataset: str) -> Path:
        return self.packed(dataset).with_suffix(".receipt.json")

    def training_log(self, run_id: str) -> Path:
        return self.folder / "logs" / "train" / f"{run_id}.log"

    def source(self, dataset: str) -> Path | None:
        """The user's own copy, if they named one."""
        path: Path | None = getattr(self.study.sources, dataset, None)
        return path

    def download(self, dataset: str) -> Download | None:
        """What to fetch, if the data set is public and the user has no copy."""
        return None if self.source(dataset) else getattr(self.study.downloads, dataset, None)

    def archive(self, dataset: str) -> Path:
        return self.study.data_dir / "downloads" / f"{dataset}.tar.gz"

    def _main_runs(self, dataset: str) -> list[Run]:
        study, role = self.study, DATASETS[dataset].role
        recipes = {model: recipe(study, model, dataset) for model in study.models_in(role)}
        return [
            Run(model, recipes[model], seed, study.results_dir)
            for model in recipes
            for seed in range(study.seeds[role])
        ]
