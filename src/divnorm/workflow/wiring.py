"""The Snakefile's view of a study. The rules ask it for paths, and it holds their few decisions."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from divnorm.config.load import load_study
from divnorm.config.study import Study
from divnorm.data.manifest import read_manifest
from divnorm.errors import UserError
from divnorm.files import short_hash, write_if_changed
from divnorm.train.record import is_finished
from divnorm.workflow import guards
from divnorm.workflow.notices import notices
from divnorm.workflow.plan import RECEIPT, Plan
from divnorm.workflow.products import products_of
from divnorm.workflow.run_list import write_run_list

# Names the resolved settings for jobs, so that they are not affected by files edited after the start.
FROZEN_STUDY = "DIVNORM_FROZEN_STUDY"


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        raise SystemExit(1) from None


def frozen_study() -> Study:
    return Study.model_validate_json(Path(os.environ[FROZEN_STUDY]).read_bytes())


class Wiring:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        with plain_errors():
            self.study = self._load_study() if workflow.is_main_process else frozen_study()
            self.plan = Plan(self.study)
            self.products = products_of(self.plan)
            if workflow.is_main_process:
                self._prepare()

    @property
    def command(self) -> str:
        """Starts a job in Snakemake's own Python, even if its environment is not activated."""
        conda = any(method.name == "CONDA" for method in self._workflow.deployment_settings.deployment_method)
        return f"{'python' if conda else shlex.quote(sys.executable)} -m divnorm.workflow.job"

    def pack_inputs(self, wildcards: Any) -> list[Path]:
        dataset = wildcards.dataset
        needed = self.plan.download(dataset) and not read_manifest(self.plan.packed(dataset))
        return [self.plan.archive(dataset)] if needed else []

    def train_inputs(self, wildcards: Any) -> list[Path]:
        """A finished run needs nothing, so no change to the data can reach it."""
        run = self.plan.runs[wildcards.run]
        return [] if is_finished(run.folder) else [self.plan.packed_receipt(run.dataset)]

    def product_inputs(self, wildcards: Any) -> dict[str, Any]:
        product = self.products[wildcards.target]
        return {"stamp": product.stamp, "results": product.inputs}

    def files_of(self, *targets: str) -> list[Path]:
        """With their inputs: Snakemake would not miss a deleted run while the table made from it is there."""
        products = [self.products[target] for target in targets if target in self.products]
        return list(
            dict.fromkeys(path for product in products for path in (*product.outputs, *product.inputs))
        )

    def receipts(self) -> list[Path]:
        return [run.folder / RECEIPT for run in self.plan.runs.values()]

    def before_jobs(self) -> None:
        """Not called in a dry run, which therefore needs no data."""
        packing = [
            job.wildcards.dataset for job in self._workflow.dag.needrun_jobs() if job.rule.name == "pack"
        ]
        with plain_errors():
            guards.check_sources(self.plan, packing)

    def after_jobs(self) -> None:
        with plain_errors():
            print(write_run_list(self.plan), file=sys.stderr)

    def _load_study(self) -> Study:
        settings = self._workflow.config_settings
        return load_study(Path(str(self._workflow.basedir)) / "config", settings.configfiles, settings.config)

    def _prepare(self) -> None:
        # To standard error: anything on standard output would corrupt `--dag | dot`.
        print(*notices(self.plan), sep="\n", file=sys.stderr, flush=True)
        for dataset in self.plan.datasets:
            guards.check_fingerprints(self.plan, dataset)
        guards.drop_empty_receipts(self.plan)
        for product in self.products.values():
            product.write_stamp()
        write_run_list(self.plan)
        settings = self.study.model_dump_json()
        frozen = Path(".snakemake", "divnorm", f"{self.study.name}-{short_hash(settings)}.json").absolute()
        write_if_changed(frozen, settings)
        os.environ[FROZEN_STUDY] = str(frozen)
