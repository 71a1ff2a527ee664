"""The tables and figures of a study: their inputs, outputs and stamps."""

from dataclasses import dataclass
from pathlib import Path

from divnorm.data.catalog import DATASETS
from divnorm.figures.catalog import CATALOG, Entry
from divnorm.report.request import Request, RunRef
from divnorm.train.run import Run
from divnorm.workflow.plan import RECEIPT, Plan
from divnorm.workflow.stamps import write_stamp


@dataclass(frozen=True)
class Product:
    """One table or figure on one data set."""

    plan: Plan
    target: str
    dataset: str

    @property
    def entry(self) -> Entry:
        return CATALOG[self.target]

    @property
    def stem(self) -> Path:
        return self.plan.folder / ("tables" if self.target.startswith("table") else "figures") / self.target

    @property
    def outputs(self) -> list[Path]:
        suffixes = (".csv", ".md", ".tex") if self.target.startswith("table") else (".pdf", ".png", ".csv")
        return [self.stem.with_suffix(suffix) for suffix in suffixes]

    @property
    def stamp(self) -> Path:
        return self.plan.folder / "stamps" / f"{self.target}.json"

    @property
    def runs(self) -> list[Run]:
        return self.plan.main_runs[self.dataset]

    @property
    def inputs(self) -> list[Path]:
        return [run.folder / RECEIPT for run in self.runs]

    def write_stamp(self) -> None:
        dataset = DATASETS[self.dataset]
        request = Request(
            study=self.plan.study.name,
            target=self.target,
            function=self.entry.function,
            dataset=dataset.title,
            role=dataset.role,
            generated=dataset.generated,
            full_size=dataset.full_size,
            runs=[
                RunRef(id=run.id, model=run.model, norms=run.recipe.network.norms, seed=run.seed)
                for run in self.runs
            ],
        )
        write_stamp(self.stamp, [self.entry.function.partition(":")[0]], request.model_dump(mode="json"))


def products_of(plan: Plan) -> dict[str, Product]:
    """By target, for those whose data set the study has."""
    datasets = {target: plan.study.dataset_in(entry.role) for target, entry in CATALOG.items()}
    return {target: Product(plan, target, dataset) for target, dataset in datasets.items() if dataset}
