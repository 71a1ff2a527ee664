"""The Snakefile's view of a study. The rules ask it for paths, and it holds their few decisions."""

import atexit
import gc
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from divnorm.config.load import load_study
from divnorm.config.study import Study
from divnorm.data.manifest import read_manifest
from divnorm.errors import UserError
from divnorm.figures.catalog import CATALOG
from divnorm.train.record import is_finished
from divnorm.workflow import guards
from divnorm.workflow.conclusions import conclusions_of
from divnorm.workflow.frozen import as_arguments, freeze, frozen_study, package_alone
from divnorm.workflow.measurements import kinds_of, measurements_of
from divnorm.workflow.notices import notices
from divnorm.workflow.output import Output
from divnorm.workflow.plan import RECEIPT, Plan
from divnorm.workflow.products import targets_of
from divnorm.workflow.resources import LOCAL_GPU, Resources, is_on_cluster, local_gpus
from divnorm.workflow.run_list import write_run_list
from divnorm.workflow.stamps import ensure_stamp, outdate, write_stamp

ALL_FIGURES = (*CATALOG, "claims", "report")


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        raise SystemExit(1) from None


class Wiring:
    def __init__(self, workflow: Any) -> None:
        atexit.register(gc.freeze)  # spares Snakemake a search for garbage on its way out
        self._workflow = workflow
        self.on_cluster = is_on_cluster(workflow)
        with plain_errors():
            self.study = self._load_study() if workflow.is_main_process else frozen_study()
            self.plan = Plan(self.study)
            self.kinds = kinds_of(self.study)
            self.measurements = {dataset: measurements_of(self.plan, dataset) for dataset in self.plan.datasets}
            self._figures = targets_of(self.plan)
            claims, self._report = conclusions_of(self.plan, self._figures)
            self.targets: dict[str, Sequence[Output]] = {**self._figures, "claims": [claims], "report": [self._report]}
            self.products = {product.name: product for products in self.targets.values() for product in products}
            self._measurement_rules = {self.rule_name(name): name for name in self.kinds}
            self.resources = Resources(self.plan, self.on_cluster)
            if workflow.is_main_process:
                self._prepare()

    @property
    def command(self) -> str:
        """Starts a job in Snakemake's own Python, even if its environment is not activated."""
        if not any(method.name == "CONDA" for method in self._workflow.deployment_settings.deployment_method):
            return f"{shlex.quote(sys.executable)} -m divnorm.workflow.job"
        # The conda environment has the dependencies; the code stays that which the stamps describe.
        path = os.pathsep.join(filter(None, [str(package_alone()), os.environ.get("PYTHONPATH")]))
        return f"PYTHONPATH={shlex.quote(path)} python -m divnorm.workflow.job"

    def rule_name(self, measurement: str) -> str:
        return f"my_{measurement}" if measurement in self.study.measurements else measurement

    def pack_inputs(self, wildcards: Any) -> list[Path]:
        dataset = wildcards.dataset
        needed = self.plan.download(dataset) and not read_manifest(self.plan.packed(dataset))
        return [self.plan.archive(dataset)] if needed else []

    def train_inputs(self, wildcards: Any) -> list[Path]:
        """A finished run needs nothing, so no change to the data can reach it."""
        run = self.plan.runs[wildcards.run]
        return [] if is_finished(run.folder) else [self.plan.packed_receipt(run.dataset)]

    def measure_inputs(self, name: str, wildcards: Any) -> list[Any]:
        run = self.plan.runs[wildcards.run]
        measurement = self.measurements[run.dataset][name]
        current = measurement.is_current(run)
        forcing = self._workflow.dag_settings.forceall or self._workflow.dag_settings.forcerun
        # A measurement that is there does not ask for purged data or a lost receipt: it would be made again after them.
        needs = (run.folder / RECEIPT, *measurement.data_inputs)
        inputs = [ancient(str(path)) for path in needs if forcing or not current or path.exists()]
        if self._workflow.is_main_process and not current:
            write_stamp(measurement.stamp, measurement.origin)
            if measurement.file(run).exists():
                outdate(measurement.stamp)
        return inputs if current else [*inputs, measurement.stamp]

    def product_inputs(self, name: str) -> dict[str, Any]:
        product = self.products[name]
        if self._workflow.is_main_process:
            write_stamp(product.stamp, product.wanted)
            if product.outputs[0].exists() and (name in self._forced or not product.is_current()):
                outdate(product.stamp)
        return {"stamp": product.stamp, "results": product.inputs()}

    @cached_property
    def _forced(self) -> set[str]:
        """By itself, `-f fig06` would force only the target, which has no outputs."""
        settings = self._workflow.dag_settings
        targets = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        targets |= set(ALL_FIGURES) if "all_figures" in targets else set()
        return {product.name for target in targets for product in self.targets.get(target, ())}

    def files_of(self, *targets: str) -> list[Path]:
        return [path for target in targets for product in self.targets[target] for path in product.outputs]

    def all_measurements(self) -> list[Path]:
        """Those behind the figures and the claims, and the user's own."""
        own = [product for name in self.study.measurements for product in self._figures[f"measure_{name}"]]
        products = [product for product in (*self._report.parts, *own) if product.measurements]
        return list(dict.fromkeys(path for product in products for path in product.inputs()))

    def receipts(self) -> list[Path]:
        return [run.folder / RECEIPT for run in self.plan.runs.values()]

    def before_jobs(self) -> None:
        """Not called in a dry run, which therefore needs no data."""
        jobs = [(job.rule.name, job.wildcards) for job in self._workflow.dag.needrun_jobs()]
        with plain_errors():
            guards.check_sources(self.plan, [wildcards.dataset for rule, wildcards in jobs if rule == "pack"])
            for rule, wildcards in jobs:
                if name := self._measurement_rules.get(rule):
                    run = self.plan.runs[wildcards.run]
                    guards.check_weights(run, name)
                    if self.measurements[run.dataset][name].needs_real_stimuli:
                        guards.check_stimuli(self.plan)

    def after_jobs(self) -> None:
        with plain_errors():
            print(write_run_list(self.plan), file=sys.stderr)

    def _load_study(self) -> Study:
        settings = self._workflow.config_settings
        config_dir, default = Path(str(self._workflow.basedir)) / "config", "paper" if self.on_cluster else "demo"
        return load_study(config_dir, settings.configfiles, settings.config, default=default)

    def _prepare(self) -> None:
        # To standard error: anything on standard output would corrupt `--dag | dot`.
        print(*notices(self.plan), sep="\n", file=sys.stderr, flush=True)
        for dataset in self.plan.datasets:
            guards.check_fingerprints(self.plan, dataset)
        if not self.study.partial:  # the workflow that is running looks after them
            guards.drop_empty_receipts(self.plan)
        measurements = [each for by_name in self.measurements.values() for each in by_name.values()]
        for measurement in measurements:
            if measurement.name in self.study.measurements:  # a wrong import path is named before anything trains
                write_stamp(measurement.stamp, measurement.origin)
        for stamp in [each.stamp for each in measurements] + [each.stamp for each in self.products.values()]:
            ensure_stamp(stamp)
        if not self._workflow.output_settings.dryrun:
            write_run_list(self.plan)
        settings = self._workflow.config_settings
        freeze(self.study, as_arguments(self.study, settings.configfiles, settings.config))
        if not self.on_cluster and self.study.device != "cpu" and (gpus := local_gpus()):
            self._workflow.register_resource(LOCAL_GPU, gpus)
