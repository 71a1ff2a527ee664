"""The two outputs that draw on a whole study: the claims and the report."""

from pathlib import Path
from typing import Any

from divnorm.figures.catalog import CATALOG
from divnorm.files import short_hash
from divnorm.report.claims.sources import SOURCES
from divnorm.report.deviations import deviations
from divnorm.train.record import FINISHED
from divnorm.workflow.code_hash import code_hash
from divnorm.workflow.frozen import study_arguments
from divnorm.workflow.output import Output, checksum
from divnorm.workflow.plan import Plan
from divnorm.workflow.products import Product, product_of

TEMPLATE = Path(__file__).parents[1] / "report" / "page.html"


class Claims(Output):
    name = "claims"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.parts = {
            name: product_of(plan, f"claims/{name}", entry, dataset)
            for name, entry in SOURCES.items()
            if (dataset := plan.study.dataset_in(entry.role))
        }

    @property
    def outputs(self) -> list[Path]:
        return [self.plan.outputs / "claims.csv"]

    def inputs(self) -> list[Path]:
        return list(dict.fromkeys(path for part in self.parts.values() for path in part.inputs()))

    def sources(self) -> list[Path]:
        return list(dict.fromkeys(path for part in self.parts.values() for path in part.sources()))

    def code_and_settings(self) -> dict[str, Any]:
        requests = {name: part.request.model_dump(mode="json") for name, part in self.parts.items()}
        return {"code": code_hash("divnorm.report.claims.judge"), "settings": short_hash(requests)}

    def make(self) -> None:
        from divnorm.report.claims.judge import write

        requests = {name: part.request for name, part in self.parts.items()}
        write(requests, self.plan.study.results_dir, self.plan.outputs / self.name)


class Report(Output):
    name = "report"

    def __init__(self, claims: Claims, targets: dict[str, list[Product]]) -> None:
        self.plan, self._claims = claims.plan, claims
        self._shown = {target: product for target in CATALOG for product in targets[target]}
        self.parts = [*self._shown.values(), *claims.parts.values()]

    @property
    def outputs(self) -> list[Path]:
        return [self.plan.outputs / "report.html"]

    def inputs(self) -> list[Path]:
        shown = [path for product in self._shown.values() for path in product.outputs]
        return [*self._claims.outputs, *(path for path in shown if path.suffix in (".png", ".md"))]

    def sources(self) -> list[Path]:
        return [*self.inputs(), *(self.plan.runs[run].folder / FINISHED for run in self._run_ids())]

    def code_and_settings(self) -> dict[str, Any]:
        study = self.plan.study
        code = [code_hash("divnorm.report.page"), checksum(TEMPLATE)]
        return {"code": code, "settings": short_hash([study.name, deviations(study), self._run_ids()])}

    def make(self) -> None:
        from divnorm.report.page import write

        write(self.plan.study, self._run_ids(), list(self._shown), study_arguments(), self.plan.outputs)

    def _run_ids(self) -> list[str]:
        return sorted({run.id for part in self.parts for run in part.runs})


def conclusions_of(plan: Plan, targets: dict[str, list[Product]]) -> tuple[Claims, Report]:
    claims = Claims(plan)
    return claims, Report(claims, targets)
