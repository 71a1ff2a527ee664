"""One start of Snakemake: the study that it reads, what it finds stored, and what is done around its jobs."""

import atexit
import gc
import os
import shlex
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.results.listing import group_of, write_measurement_list, write_run_list
from divnorm.results.manifest import read_manifest
from divnorm.results.measurement import at_epoch, weights_of
from divnorm.results.pairs import check_names
from divnorm.results.plan import Plan
from divnorm.results.record import FINISHED, weights_name
from divnorm.results.run import Run
from divnorm.spec.families import Selection
from divnorm.spec.load import load_study
from divnorm.spec.study import Study
from divnorm.workflow import guards, labels, left_out, stimuli
from divnorm.workflow.checks import Checks
from divnorm.workflow.code_hash import Code
from divnorm.workflow.frozen import as_arguments, freeze, frozen_study, package_alone
from divnorm.workflow.logs import plain_errors
from divnorm.workflow.notices import notices
from divnorm.workflow.receipts import OUTDATED, Receipts, renew
from divnorm.workflow.resources import is_on_cluster, local_gpus, prepare_to_submit


class Session(ABC):
    _RECEIPTS = Receipts

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        atexit.register(gc.freeze)  # spares Snakemake a search for garbage on its way out
        self._workflow, self._on_cluster = workflow, is_on_cluster(workflow)
        # On a cluster, each job reads the Snakefile again. It plans and checks nothing.
        self._plans = workflow.is_main_process
        if self._plans:
            gc.set_threshold(100_000)  # a large graph would set off hundreds of collections
        with plain_errors():
            self.plan = self._start(config) if self._plans else Plan(frozen_study())
            self._checks, self._receipts = Checks(self.plan), self._RECEIPTS(self.plan)
            if self._plans and not self.plan.study.partial:  # a workflow that is running looks after them
                self._receipts.refresh()
            if not OUTDATED.exists():
                write_text(OUTDATED, "")

    def _start(self, config: Mapping[str, Any]) -> Plan:
        workflow = self._workflow
        files, overrides = workflow.config_settings.configfiles, workflow.config_settings.config_args
        if config != workflow.config_settings.overwrite_config:  # a module that was given settings of its own
            files, overrides = (), {"study" if key == "extends" else key: value for key, value in config.items()}
        config_dir = Path(workflow.current_basedir.get_path_or_uri(secret_free=True), "config")
        plan = Plan(study := load_study(config_dir, files, overrides, default="paper" if self._on_cluster else "demo"))
        # To standard error: anything on standard output would corrupt `--dag | dot`.
        print(*notices(plan), sep="\n", file=sys.stderr, flush=True)
        for dataset in plan.datasets:
            guards.check_fingerprints(plan, dataset)
        check_names(plan)
        for function in [own.function for own in study.measurements.values()] + [
            own.function for own in study.figures.values()
        ]:
            str(Code(function))  # a wrong import path is named before anything trains
        freeze(study, as_arguments(study, files, overrides))
        os.environ["DIVNORM_PACKAGE"] = str(package_alone())
        prepare_to_submit(workflow)
        if "gpu" not in workflow.global_resources and not self._on_cluster and study.device != "cpu" and local_gpus():
            workflow.register_resource("gpu", local_gpus())
        return plan

    def _settings(self) -> Study:
        """For the rules. Those of earlier releases take `threads` for one number."""
        return self.plan.study.model_copy(update={"threads": self.plan.study.threads.cifar100})

    def _python(self, module: str) -> str:
        """Runs a module in Snakemake's own Python, even if its environment is not activated.

        Without `exec`, bash before 5.1 stays as its parent, dies of the time limit's warning, and so fails the job.
        """
        if not any(method.name == "CONDA" for method in self._workflow.deployment_settings.deployment_method):
            return f"exec {shlex.quote(sys.executable)} -m {module}"
        # The conda environment has the dependencies; the code stays that which was hashed.
        path = os.pathsep.join(filter(None, [str(package_alone()), os.environ.get("PYTHONPATH")]))
        return f"PYTHONPATH={shlex.quote(path)} exec python -m {module}"

    def before_jobs(self) -> None:
        """For `onstart`. It is not called in a dry run, which therefore needs no data."""
        jobs = list(self._workflow.dag.needrun_jobs())
        with plain_errors():
            guards.check_sources(self.plan, [job.wildcards.dataset for job in jobs if job.rule.name == "pack"])
            showing = [self.plan.run_at(job.wildcards.run) for job in jobs if job.rule.name == "shape_bias"]
            if any(stimuli.location(self.plan, run) for run in showing):
                guards.check_stimuli(self.plan)
            for dataset in {job.wildcards.run.partition("/")[0] for job in jobs if job.rule.name == "train"}:
                if manifest := read_manifest(self.plan.packed(dataset)):
                    guards.check_complete(self.plan, manifest)
            for job in jobs:
                if {"run", "key"} <= set(job.wildcards.keys()):
                    self._check_weights(self.plan.run_at(job.wildcards.run), Path(job.output[0]))
            write_run_list(self.plan)
            self._list_measurements()
            left_out.set_aside(self.plan)
        # Snakemake deletes an output that is older than an input, as after copying from a clock that is ahead.
        for path in {str(path) for job in jobs for path in job.input}:
            with suppress(OSError):
                if Path(path).stat().st_mtime > time.time():
                    os.utime(path)

    def _check_weights(self, run: Run, measurement: Path) -> None:
        """Snakemake deletes the output of a cluster job that fails, and this one could not be made again."""
        record, weights = self._checks.record(run), weights_of(measurement)
        if record and record.status == "learned" and not weights.exists():
            raise UserError(
                f"{measurement} is missing, damaged or forced, and making it needs {weights}, which is not there. "
                "Copy the weights here, or measure where they are."
            )

    def after_jobs(self) -> None:
        with plain_errors():
            print(write_run_list(self.plan), file=sys.stderr)

    def _list_measurements(self) -> None:
        """For `open_study`: a run also holds the files of other studies, with other settings."""
        groups = {group_of(run.dataset, run.recipe.network.pretrained): run for run in self.plan.runs.values()}
        listed: dict[str, dict[str, dict[str, str]]] = {group: {} for group in groups}
        for (group, run), name in product(groups.items(), self.measurement_names()):
            with suppress(UserError):  # a broken rule stops only the targets that need it
                wanted = self._measurement(name, run)
                listed[group][name] = {"file": wanted.file, "code": wanted.code.hash}
        write_measurement_list(self.plan, listed)

    @abstractmethod
    def measurement_names(self) -> list[str]: ...

    @abstractmethod
    def _measurement(self, name: str, run: Run) -> labels.Measurement:
        """What the measurement's rule says about it."""

    def _ready(self, selection: Selection) -> list[Run]:
        """All of its runs; in a partial study, those that are finished and measured."""
        runs = self.plan.select(selection)
        if not self.plan.study.partial:
            return runs

        def is_ready(run: Run) -> bool:
            due = any(self._checks.is_due(run, *each) for each in self._measured(selection, run))
            return bool(self._checks.record(run)) and not due

        return list(filter(is_ready, runs))

    def _files(self, selection: Selection) -> list[str]:
        """A partial study is given files that no rule makes, and that a running workflow has not locked."""
        with plain_errors():
            runs, names = self._ready(selection), selection.measurements
            files = [str(file) for run in runs for file, _ in self._measured(selection, run)]
        if self.plan.study.partial:
            files = [f"{file.removesuffix('.csv')}.json" for file in files]
        return files if names else [self._run_file(run) for run in runs]

    def _measured(self, selection: Selection, run: Run) -> list[tuple[Path, Code]]:
        wanted, epochs = [self._measurement(name, run) for name in selection.measurements], self._epochs(selection, run)
        return [(run.folder / at_epoch(each.file, epoch), each.code) for each in wanted for epoch in (*epochs, None)]

    def _epochs(self, selection: Selection, run: Run) -> list[int]:
        """Those of `keep_epochs` that can be had. A run may have been trained before the study asked for them."""
        if not selection.epochs:
            return []
        record = self._checks.record(run)

        def can_be_had(epoch: int) -> bool:
            files = [run.folder / at_epoch(self._measurement(name, run).file, epoch) for name in selection.measurements]
            is_there = (run.folder / weights_name(epoch)).exists() or all(file.exists() for file in files)
            return is_there or not record or record.status != "learned"

        return [
            epoch
            for epoch in sorted(set(self.plan.study.keep_epochs))
            if epoch < run.recipe.epochs and can_be_had(epoch)
        ]

    def _run_file(self, run: Run) -> str:
        return str(run.folder / FINISHED) if self.plan.study.partial else self._receipts.run(run.id)

    def _request(self, target: str, selection: Selection) -> dict[str, Any]:
        runs = self._ready(selection)
        measurements = {name: self._measurement(name, run) for name in selection.measurements for run in runs[:1]}

        def details(run: Run) -> dict[str, Any]:
            files = {name: self._measurement(name, run).file for name in measurements}
            own = {name: file for name, file in files.items() if file != measurements[name].file}
            return {"epochs": self._epochs(selection, run), "files": own}

        return labels.request(self.plan, target, selection, runs, measurements, details)

    def _signal(self, outdated: Path | None) -> str:
        """The input that has Snakemake make an `outdated` file again. It is the same path if there is none."""
        if outdated and outdated.exists():
            renew(OUTDATED, outdated)
            return str(OUTDATED)
        unchanged: str = ancient(str(OUTDATED))
        return unchanged

    def _unconfirmed(self, runs: list[Run]) -> list[str]:
        """The data sets that must be packed first, which compares their images with those that the runs saw."""
        datasets = {run.dataset for run in runs if self._checks.may_be_of_other_images(run)}
        return [self._receipts.data(dataset) for dataset in sorted(datasets)]
