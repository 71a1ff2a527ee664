"""The `study` of the rules. docs/architecture.md lists what a user's rules may call."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import environ, pathsep
from pathlib import Path
from typing import Any

from divnorm import __version__
from divnorm.errors import UserError
from divnorm.results.inputs import Summary
from divnorm.results.listing import group_of, write_measurement_list, write_run_list
from divnorm.results.measurement import file_name
from divnorm.results.plan import Plan
from divnorm.spec.families import Choice, Selection, everything
from divnorm.workflow import costs, groups, start, stimuli
from divnorm.workflow.costs import Cost
from divnorm.workflow.freshness import Receipts, StoredRuns
from divnorm.workflow.frozen import frozen_study, package_alone
from divnorm.workflow.inputs import JobInputs, RuleIndex, Runs, selections_of
from divnorm.workflow.internals import Workflow
from divnorm.workflow.logs import plain_errors
from divnorm.workflow.machine import is_on_cluster, local_memory_mb, uses_gpu
from divnorm.workflow.rerun_inputs import RerunInputs
from divnorm.workflow.resources import resources
from divnorm.workflow.shown import Shown
from divnorm.workflow.targets import Targets, require_pairs
from divnorm.workflow.training import Training


class StudyFiles:
    def __init__(self, workflow: Any, config: Mapping[str, Any], *, release: str | None = None) -> None:
        if release != __version__:
            sys.exit(
                f"Error: this folder's rules are from another release than divnorm {__version__}, so run "
                "`divnorm init --upgrade` in it, which keeps your studies, modules and results."
            )
        self._workflow = Workflow(workflow)
        self._is_main_process = self._workflow.is_main_process  # any other plans and checks nothing
        with plain_errors():
            self.plan = start.read_study(self._workflow, config) if self._is_main_process else Plan(frozen_study())
            self._stored, self._receipts = StoredRuns(self.plan), Receipts(self.plan)
            if self._is_main_process and not self.plan.study.partial:  # a workflow that is running looks after them
                self._receipts.refresh()
        self.settings = self.plan.study
        if is_on_cluster():  # here and not in the profile, whose limits do not reach the Snakemake inside a job
            self._workflow.limit_by_default("short_measurements", lambda: 1)
            self._workflow.limit_by_default("training_turns", lambda: 1)
        self._rules = RuleIndex(self._workflow)
        self.inputs = JobInputs(self.plan, self._rules, self._receipts, self._stored)
        self._rerun = RerunInputs(self.plan, self._workflow, self._rules, self.inputs, self._receipts, self._stored)
        self._shown = Shown(self.plan, self._workflow, self._rules, self.inputs)
        self.trained = self._receipts.run("{run}")
        self.training = Training(self.plan, self._workflow, self.inputs, self._receipts, self._stored, self._rerun)
        self.targets = Targets(
            self.plan, self._workflow, self._rules, self.inputs, self._receipts, self._shown, self.figure
        )

    # Outputs

    def path(self, name: str) -> str:
        return str(self.plan.outputs / name)

    def figure(self, name: str, folder: str = "figures") -> list[str]:
        caption = () if self.settings.style.notes else ("txt",)
        return [self.path(f"{folder}/{name}.{suffix}") for suffix in ("png", "pdf", "csv", *caption)]

    def table(self, name: str) -> list[str]:
        return [self.path(f"tables/{name}.{suffix}") for suffix in ("md", "tex", "csv")]

    def measurement(self, name: str, *, value: str | list[str] | None = None, **summary: Any) -> str:
        """The other arguments are those of a `Summary`, which comparisons and figures by epoch use."""
        if value:
            self.inputs.summaries[name] = Summary(value=[value] if isinstance(value, str) else value, **summary)
        return self._receipts.measurement("{run}", file_name(name, "{key}"))

    def log(self, name: str) -> str:
        return self.path(f"logs/{name}.log")

    def free_name(self, name: str) -> str:
        """For a rule that is named after something in the study's file."""
        if self._workflow.has_rule(name):
            with plain_errors():
                raise UserError(f"Two rules would be named {name!r}. Rename your figure, measurement or data set.")
        return name

    # Inputs

    def data(self, wildcards: Any) -> list[str]:
        """A run's packed images. A job on a cluster does not look for their receipt, which may have been renamed."""
        if not self._is_main_process:
            return []
        run = self.plan.run_at(wildcards.run)
        with plain_errors():
            self._stored.record(run)
        self._workflow.forget_how_it_was_made(self._receipts.run(run.id))
        return [self._receipts.data(run.dataset, run)]

    def stimuli(self, wildcards: Any) -> list[str]:
        wanted = stimuli.are_downloaded(self.plan, self.plan.run_at(wildcards.run))
        return [self._receipts.packing(stimuli.NAME, "once", "downloaded")] if wanted else []

    def runs(self, part: str, models: Choice = everything, *, sweep: bool = False, lesions: bool = False) -> Runs:
        return Runs(Selection(part, models, sweep=sweep, lesions=lesions), self.inputs.files)

    def measurements(
        self,
        names: str | list[str],
        part: str,
        models: Choice = everything,
        *,
        epochs: bool = False,
        where_possible: bool = False,
        lesions: bool = False,
    ) -> Runs:
        """With `epochs`, those of `keep_epochs` too. With `lesions`, those of the lesioned models too.

        A run that lacks both a measurement and its weights stops the workflow. With `where_possible` it is left out,
        and the figure says so.
        """
        names = [names] if isinstance(names, str) else names
        selection = Selection(part, models, tuple(names), epochs=epochs, where_possible=where_possible, lesions=lesions)
        return Runs(selection, self.inputs.files)

    def compared(self, measurement: str | None = None) -> dict[str, Runs]:
        """By data set, the runs of the models in `compare`, or one measurement of them."""
        names, found = (measurement,) if measurement else (), {}
        for dataset in self.plan.pairs:
            if models := tuple(model for pair in self.targets.pairs_on(dataset, measurement) for model in pair):
                selection = Selection(self.settings.part_of(dataset), measurements=names, named=models, lesions=True)
                found[f"on_{dataset}"] = Runs(selection, self.inputs.files)
        return found

    def check(self) -> Callable[[Any], list[str]]:
        """An input that makes the rule run if its stored result is damaged, or does not match its sources."""

        def check(wildcards: Any) -> list[str]:
            if not self._is_main_process:
                return []
            with plain_errors():
                return self._rerun.of_rules_with(check, wildcards)

        return check

    # Parameters. Snakemake reruns nothing for a change in those that take `output`; `check` covers the labels.

    def command(self, _wildcards: Any, output: Any) -> str:
        """Runs job.py in Snakemake's own Python, even if its environment is not activated.

        Without `exec`, bash before 5.1 stays as its parent, dies of the time limit's warning, and so fails the job.
        """
        if not self._workflow.uses_conda:
            return f"exec {shlex.quote(sys.executable)} -m divnorm.workflow.job"
        # The conda environment has the dependencies; the code stays that which was hashed.
        path = pathsep.join(filter(None, [str(package_alone()), environ.get("PYTHONPATH")]))
        return f"PYTHONPATH={shlex.quote(path)} exec python -m divnorm.workflow.job"

    def analysis(self, name: str) -> Any:
        """A measurement's settings. Their order is fixed, since Snakemake would take another for a change."""
        if name == "shape_bias":  # which stimuli a run is shown depends on the run
            return lambda wildcards: stimuli.settings(self.plan, self.plan.run_at(wildcards.run))
        own = self.settings.measurements.get(name)
        return json.loads(json.dumps(own.settings if own else self.settings.analyses.of(name), sort_keys=True))

    def labels(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        """Which model and seed each input belongs to, and how it was measured."""
        rule = self._rules.making(output[0])
        selections = list(selections_of(rule).values())
        if len({(selection.part, selection.sweep) for selection in selections}) != 1:
            raise UserError(
                f"The rule {rule.name} needs study.runs or study.measurements among its inputs, all of one data set."
            )
        names = tuple(dict.fromkeys(name for selection in selections for name in selection.measurements))

        def has_all(marked: tuple[str, ...]) -> bool:
            chosen = [selection for selection in selections if selection.models(marked)]
            return bool(chosen) and {name for selection in chosen for name in selection.measurements} == set(names)

        together = replace(selections[0], models=has_all, measurements=names)
        return self.inputs.labels(Path(output[0]).stem, together, self._shown.caption(rule))

    def evidence_labels(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        """The same for each of a rule's inputs by itself."""
        rule = self._rules.making(output[0])
        selections = {name: each for name, each in selections_of(rule).items() if each.is_in(self.settings)}
        caption = self._shown.caption(rule)
        return {name.replace("_", " "): self.inputs.labels(name, each, caption) for name, each in selections.items()}

    def pairs(self, _wildcards: Any) -> dict[str, list[list[str]]]:
        """The models to compare, under the names of `compared`'s inputs in `evidence_labels`."""
        require_pairs(self.plan.pairs)
        return {f"on_{name}".replace("_", " "): self.targets.pairs_on(name) for name in self.plan.pairs}

    def resources(self, estimate: Callable[..., Cost], *, gpu: bool = False, warning: bool = False) -> dict[str, Any]:
        return resources(self.plan, estimate, gpu=gpu, warning=warning)

    def threads(self, wildcards: Any) -> int:
        return self.settings.threads_for(wildcards.get("dataset") or wildcards.run.partition("/")[0])

    def measuring_threads(self, wildcards: Any) -> int:
        return costs.measuring_threads(self.settings, wildcards.run.partition("/")[0])

    # Around the jobs

    def before_jobs(self) -> None:
        """For `onstart`. It is not called in a dry run, which therefore needs no data."""
        with plain_errors():
            start.prepare_jobs(self.plan, self._workflow, self._stored)
            self._list_measurements()
            if self._workflow.runs_jobs_here and uses_gpu(self.settings):
                self._workflow.put_the_gpus_work_first(local_memory_mb())
            groups.schedule(self.plan, self._workflow)

    def after_jobs(self) -> None:
        with plain_errors():
            print(write_run_list(self.plan), file=sys.stderr)

    def _list_measurements(self) -> None:
        """For `open_study`: a run also holds the files of other studies, with other settings."""
        kinds = {group_of(run.dataset, run.recipe.network.pretrained): run for run in self.plan.runs.values()}
        listed: dict[str, dict[str, dict[str, str]]] = {group: {} for group in kinds}
        for name in self.targets.measurements():
            for group, run in kinds.items():
                with suppress(UserError):  # a broken rule stops only the targets that need it
                    wanted = self.inputs.measurement(name, run)
                    listed[group][name] = {"file": wanted.file, "code": wanted.code.hash}
        write_measurement_list(self.plan, listed)
