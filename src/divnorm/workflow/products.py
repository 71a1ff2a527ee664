"""The tables, figures and gathered measurements of a study: their inputs, outputs and stamps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from divnorm.config.fields import ROLES
from divnorm.config.study import PAPER_MODELS
from divnorm.data.catalog import DATASETS
from divnorm.figures.catalog import CATALOG, Entry
from divnorm.report.request import MeasurementRef, Request, RunRef
from divnorm.train.record import is_finished
from divnorm.train.run import Run
from divnorm.workflow.measurements import Measurement, kinds_of
from divnorm.workflow.plan import RECEIPT, Plan
from divnorm.workflow.stamps import write_stamp

SUFFIXES = {"tables": (".csv", ".md", ".tex"), "figures": (".csv", ".pdf", ".png"), "measurements": (".csv",)}


@dataclass(frozen=True)
class Product:
    plan: Plan
    name: str  # its path in the study's folder, less the suffix
    entry: Entry
    dataset: str
    measurements: list[Measurement]

    @property
    def outputs(self) -> list[Path]:
        return [self.plan.folder / f"{self.name}{suffix}" for suffix in SUFFIXES[self.name.partition("/")[0]]]

    @property
    def stamp(self) -> Path:
        return self.plan.folder / "stamps" / f"{self.name}.json"

    @cached_property
    def runs(self) -> list[Run]:
        runs = self.plan.sweep_runs if self.entry.sweep else self.plan.main_runs[self.dataset]
        return [run for run in runs if self.entry.models(run.recipe.network.norms)]

    def inputs(self) -> list[Path]:
        inputs = []
        for run in self.runs:
            files = [measurement.file(run) for measurement in self.measurements]
            # Measurements that outlived their run do not vouch for it.
            orphaned = not is_finished(run.folder) and any(file.exists() for file in files)
            inputs += [*files, run.folder / RECEIPT] if orphaned or not files else files
        return inputs

    def write_stamp(self) -> None:
        dataset, study = DATASETS[self.dataset], self.plan.study
        request = Request(
            study=study.name,
            target=self.name.rpartition("/")[2],
            function=self.entry.function,
            options=self.entry.options,
            dataset=dataset.title,
            role=dataset.role,
            generated=dataset.generated,
            full_size=dataset.full_size,
            runs=[
                RunRef(id=run.id, model=run.model, norms=run.recipe.network.norms, seed=run.seed) for run in self.runs
            ],
            added_models=[model for model, norms in study.models.items() if PAPER_MODELS.get(model) != norms],
            measurements={
                each.name: MeasurementRef(file=each.file_name, settings=each.settings) for each in self.measurements
            },
        )
        modules = [self.entry.function.partition(":")[0], "divnorm.report.make"]
        write_stamp(self.stamp, modules, request.model_dump(mode="json"))


def targets_of(plan: Plan, measurements: Mapping[str, Mapping[str, Measurement]]) -> dict[str, list[Product]]:
    """Each target's products. It has none if the study leaves out its data set."""
    study = plan.study

    def products(name: str, entry: Entry, *datasets: str | None) -> list[Product]:
        return [
            Product(
                plan,
                name.format(dataset),
                entry,
                dataset,
                [measurements[dataset][each] for each in entry.measurements],
            )
            for dataset in datasets
            if dataset
        ]

    targets = {}
    for target, entry in CATALOG.items():
        folder = "tables" if target.startswith("table") else "figures"
        targets[target] = products(f"{folder}/{target}", entry, study.dataset_in(entry.role))
        if folder == "figures" and not entry.sweep:
            for role in ROLES:
                targets[f"{target}_{role}"] = products(f"figures/{{}}/{target}", entry, study.dataset_in(role))
    for name in kinds_of(study):
        usual = {entry.role for entry in CATALOG.values() if name in entry.measurements}
        roles = study.measurements[name].datasets if name in study.measurements else usual
        entry = Entry("divnorm.report.gather:write", "cifar100", measurements=(name,))
        for role in ROLES:
            targets[f"measure_{name}_{role}"] = products(f"measurements/{{}}/{name}", entry, study.dataset_in(role))
        targets[f"measure_{name}"] = [product for role in roles for product in targets[f"measure_{name}_{role}"]]
    return targets
