"""The tables, figures and gathered measurements of a study: their inputs, outputs and stamps."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.config.fields import ROLES
from divnorm.config.study import PAPER_MODELS
from divnorm.data.catalog import DATASETS
from divnorm.figures.catalog import CATALOG, Entry
from divnorm.files import short_hash
from divnorm.report.claims.sources import SOURCES
from divnorm.report.request import MeasurementRef, Request, RunRef
from divnorm.train.record import FINISHED, is_finished
from divnorm.train.run import Run
from divnorm.workflow.code_hash import code_hash
from divnorm.workflow.measurements import Measurement, kinds_of, measurements_of
from divnorm.workflow.output import Output
from divnorm.workflow.plan import RECEIPT, Plan

SUFFIXES = {"tables": (".csv", ".md", ".tex"), "figures": (".csv", ".pdf", ".png"), "measurements": (".csv",)}


@dataclass(frozen=True)
class Product(Output):
    plan: Plan
    name: str
    entry: Entry
    dataset: str
    measurements: list[Measurement]

    @property
    def outputs(self) -> list[Path]:
        return [self.plan.outputs / f"{self.name}{suffix}" for suffix in SUFFIXES[self.name.partition("/")[0]]]

    @cached_property
    def runs(self) -> list[Run]:
        if not self.plan.study.partial:
            return self.planned_runs
        finished = [run for run in self.planned_runs if is_finished(run.folder)]
        return [run for run in finished if all(measurement.is_current(run) for measurement in self.measurements)]

    @cached_property
    def planned_runs(self) -> list[Run]:
        runs = self.plan.sweep_runs if self.entry.sweep else self.plan.main_runs[self.dataset]
        return [run for run in runs if self.entry.models(run.recipe.network.norms)]

    def inputs(self) -> list[Path]:
        if self.plan.study.partial:
            return []  # the running workflow has locked them; the origin stands in for them
        inputs = []
        for run in self.runs:
            files = [measurement.file(run) for measurement in self.measurements]
            # Measurements that outlived their run do not vouch for it.
            orphaned = not is_finished(run.folder) and any(file.exists() for file in files)
            inputs += [*files, run.folder / RECEIPT] if orphaned or not files else files
        return inputs

    def sources(self) -> list[Path]:
        files = [run.folder / FINISHED for run in self.runs]
        return files + [each.file(run) for each in self.measurements for run in self.runs]

    def code_and_settings(self) -> dict[str, Any]:
        code = code_hash(self.entry.function.partition(":")[0], "divnorm.report.make")
        return {"code": code, "settings": short_hash(self.request.model_dump(mode="json"))}

    def make(self) -> None:
        from divnorm.report.make import make

        make(self.request, self.plan.study.results_dir, self.plan.outputs / self.name)

    @cached_property
    def request(self) -> Request:
        dataset, study = DATASETS[self.dataset], self.plan.study
        return Request(
            study=study.name,
            target=self.name.rpartition("/")[2],
            function=self.entry.function,
            planned_runs=len(self.planned_runs) if study.partial else None,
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


def product_of(plan: Plan, name: str, entry: Entry, dataset: str) -> Product:
    return Product(plan, name, entry, dataset, [measurements_of(plan, dataset)[each] for each in entry.measurements])


def targets_of(plan: Plan) -> dict[str, list[Product]]:
    """Each target's products. It has none if the study leaves out its data set."""
    study = plan.study

    def products(name: str, entry: Entry, dataset: str | None) -> list[Product]:
        return [product_of(plan, name.format(dataset), entry, dataset)] if dataset else []

    targets = {}
    for target, entry in CATALOG.items():
        folder = "tables" if target.startswith("table") else "figures"
        targets[target] = products(f"{folder}/{target}", entry, study.dataset_in(entry.role))
        if folder == "figures" and not entry.sweep:
            for role in ROLES:
                targets[f"{target}_{role}"] = products(f"figures/{{}}/{target}", entry, study.dataset_in(role))
    for name in kinds_of(study):
        usual = {entry.role for entry in (*CATALOG.values(), *SOURCES.values()) if name in entry.measurements}
        roles = study.measurements[name].datasets if name in study.measurements else usual
        entry = Entry("divnorm.report.gather:write", "cifar100", measurements=(name,))
        for role in ROLES:
            targets[f"measure_{name}_{role}"] = products(f"measurements/{{}}/{name}", entry, study.dataset_in(role))
        targets[f"measure_{name}"] = [product for role in roles for product in targets[f"measure_{name}_{role}"]]
    return targets
