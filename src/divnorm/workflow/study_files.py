"""The `study` of the rules. docs/architecture.md lists what a user's rules may call."""

import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from os import environ, pathsep
from pathlib import Path
from typing import Any

from divnorm import __version__
from divnorm.claims.evidence import EVIDENCE
from divnorm.errors import UserError
from divnorm.results.inputs import Summary
from divnorm.results.listing import group_of, write_measurement_list, write_run_list
from divnorm.results.measurement import file_name
from divnorm.results.output import Reason
from divnorm.results.plan import Plan, Run
from divnorm.results.record import weights_name
from divnorm.spec.families import Choice, Selection, everything
from divnorm.spec.fields import PARTS
from divnorm.spec.study import Study
from divnorm.workflow import costs, groups, refuse_other_rules, start, stimuli
from divnorm.workflow.costs import Cost
from divnorm.workflow.freshness import Receipts, StoredRuns, sources_to_compare
from divnorm.workflow.frozen import ON_CLUSTER, frozen_study, package_alone
from divnorm.workflow.inputs import JobInputs, RuleIndex, Runs, measurement_made_in, selections_of, tables_and_figures
from divnorm.workflow.internals import Job, Workflow
from divnorm.workflow.logs import plain_errors
from divnorm.workflow.machine import local_memory_mb, uses_gpu
from divnorm.workflow.rerun_inputs import RerunInputs
from divnorm.workflow.resources import resources
from divnorm.workflow.shown import Shown


class StudyFiles:
    def __init__(self, workflow: Any, config: Mapping[str, Any], *, release: str | None = None) -> None:
        if release != __version__:
            refuse_other_rules()
        self._workflow = Workflow(workflow)
        self._is_main_process = self._workflow.is_main_process  # any other plans and checks nothing
        with plain_errors():
            self.plan = start.read_study(self._workflow, config) if self._is_main_process else Plan(frozen_study())
            self._stored, self._receipts = StoredRuns(self.plan), Receipts(self.plan)
            if self._is_main_process and not self.plan.study.partial:  # a workflow that is running looks after them
                self._receipts.refresh()
        self.settings = self.plan.study
        self.on_cluster = bool(environ.get(ON_CLUSTER))
        if self.on_cluster:  # here and not in the profile, whose limits do not reach the Snakemake inside a job
            self._workflow.limit_by_default("short_measurements", lambda: 1)
            self._workflow.limit_by_default("training_turns", lambda: 1)
        self._rules = RuleIndex(self._workflow)
        self.inputs = JobInputs(self.plan, self._rules, self._receipts, self._stored)
        self._rerun = RerunInputs(self.plan, self._workflow, self._rules, self.inputs, self._receipts, self._stored)
        self._shown = Shown(self.plan, self._workflow, self._rules, self.inputs)
        self.downloaded = self._receipts.packing("{dataset}", "{packing}", "downloaded")
        self.packed = self._receipts.packing("{dataset}", "{packing}")
        self.trained = self._receipts.run("{run}")
        self.fetched = self._receipts.fetched("{run}")
        self.node_checked = start.NODE_CHECKED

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

    def download(self, wildcards: Any) -> list[str]:
        """Nothing if the user has a copy of the data set."""
        packed, downloaded = self.packed.format(**wildcards), self.downloaded.format(**wildcards)
        self._workflow.forget_how_it_was_made(packed)
        self._workflow.forget_how_it_was_made(downloaded)
        return [downloaded] if self._is_main_process and self.plan.download(wildcards.dataset) else []

    def data(self, wildcards: Any) -> list[str]:
        """A run's packed images. A job on a cluster does not look for their receipt, which may have been renamed."""
        if not self._is_main_process:
            return []
        run = self.plan.run_at(wildcards.run)
        with plain_errors():
            self._stored.record(run)
        self._workflow.forget_how_it_was_made(self._receipts.run(run.id))
        return [self._receipts.data(run.dataset, run)]

    def fetch(self, wildcards: Any) -> list[str]:
        """Nothing unless the run is a pretrained model."""
        run = self.plan.run_at(wildcards.run)
        if not (self._is_main_process and run.recipe.network.pretrained):
            return []
        self._workflow.forget_how_it_was_made(self._receipts.fetched(run.id))
        return [self._receipts.fetched(run.id)]

    def parent(self, wildcards: Any) -> list[str]:
        """Nothing unless the run is a lesion."""
        run = self.plan.run_at(wildcards.run)
        return [self._receipts.run(run.parent.id)] if self._is_main_process and run.parent else []

    def checked_node(self, wildcards: Any) -> list[str]:
        """Nothing unless a run is about to be trained under our Slurm profile, on a site that has yet to pass."""
        is_due = self._is_main_process and not self._stored.record(self.plan.run_at(wildcards.run))
        return start.node_check_to_pass(self.plan) if is_due else []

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
            if models := tuple(model for pair in self.pairs_on(dataset, measurement) for model in pair):
                selection = Selection(self.settings.part_of(dataset), measurements=names, named=models, lesions=True)
                found[f"on_{dataset}"] = Runs(selection, self.inputs.files)
        return found

    def asking_why(self) -> tuple[Runs, list[list[str]]] | None:
        """The Gini index of the lesions, the controls and their baselines, on the first data set that has any. And
        their pairs on all data sets."""
        found = {name: pairs for name in self.plan.datasets if (pairs := self.plan.pairs_that_ask_why(name))}
        if not found:
            return None
        every = list(dict.fromkeys(pair for pairs in found.values() for pair in pairs))
        part, models = self.settings.part_of(next(iter(found))), tuple(model for pair in every for model in pair)
        selection = Selection(part, measurements=("gini",), named=models, where_possible=True, lesions=True)
        return Runs(selection, self.inputs.files), list(map(list, every))

    def evidence(self) -> dict[str, Runs]:
        """What the claims rest on."""
        return {name.replace(" ", "_"): Runs(selection, self.inputs.files) for name, selection in EVIDENCE.items()}

    def linked_run(self, wildcards: Any) -> list[str]:
        run = self._named(wildcards)
        link = Path(self.path("weights"), wildcards.dataset, wildcards.model, f"seed{wildcards.seed}.safetensors")
        with plain_errors():
            self._stored.record(run)
            has_moved = link.exists() and link.resolve() != (run.folder / weights_name()).resolve()
            because = self._rerun.because_or_to_compare(Reason.SOURCES if has_moved else None, link, [run])
            return [self.inputs.run_file(run), *because]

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
        return self._python("divnorm.workflow.job")

    def node_check(self, _wildcards: Any, output: Any) -> str:
        return self._python("divnorm.cli.check_node")

    def _python(self, module: str) -> str:
        """Runs a module in Snakemake's own Python, even if its environment is not activated.

        Without `exec`, bash before 5.1 stays as its parent, dies of the time limit's warning, and so fails the job.
        """
        if not self._workflow.uses_conda:
            return f"exec {shlex.quote(sys.executable)} -m {module}"
        # The conda environment has the dependencies; the code stays that which was hashed.
        path = pathsep.join(filter(None, [str(package_alone()), environ.get("PYTHONPATH")]))
        return f"PYTHONPATH={shlex.quote(path)} exec python -m {module}"

    def analysis(self, name: str) -> Any:
        """A measurement's settings. Their order is fixed, since Snakemake would take another for a change."""
        own = self.settings.measurements.get(name)
        return json.loads(json.dumps(own.settings if own else self.settings.analyses.of(name), sort_keys=True))

    def stimuli_settings(self, wildcards: Any) -> dict[str, Any]:
        return stimuli.settings(self.plan, self.plan.run_at(wildcards.run))

    def stored_weights(self, wildcards: Any) -> str:
        return str(self._named(wildcards).folder / weights_name())

    def labels(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        """Which model and seed each input belongs to, and how it was measured."""
        rule = self._rules.making(output[0])
        selections = list(selections_of(rule).values())
        if len({(selection.part, selection.sweep) for selection in selections}) != 1:
            raise UserError(f"The rule {rule.name} needs study.runs or study.measurements, of one data set.")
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
        self._require_pairs(self.plan.pairs)
        return {f"on_{name}".replace("_", " "): self.pairs_on(name) for name in self.plan.pairs}

    def pairs_on(self, dataset: str, measurement: str | None = None) -> list[list[str]]:
        """Those pairs of `compare` of which both have the measurement."""
        names = (measurement,) if measurement else ()
        selection = Selection(self.settings.part_of(dataset), measurements=names, lesions=True)
        own = self.settings.measurements.get(measurement or "")
        if own and selection.part not in own.datasets:
            return []
        measured = {run.model for run in self.plan.select(selection)}
        return [list(pair) for pair in self.plan.pairs.get(dataset, ()) if measured.issuperset(pair)]

    def contents(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        return self._shown.report_contents()

    def resources(self, estimate: Callable[..., Cost], *, gpu: bool = False, warning: bool = False) -> dict[str, Any]:
        return resources(self.plan, estimate, gpu=gpu, warning=warning)

    def cost_of_training(self, study: Study, run: Run, gpu: bool) -> Cost:
        return costs.training(study, run, gpu, self._trained_with(run))

    def run_folder(self, wildcards: Any, output: Any) -> str:
        return str(self.plan.run_at(wildcards.run).folder)

    def training_log(self, wildcards: Any, output: Any) -> str:
        return str(self.plan.training_log(wildcards.run))

    def training_group(self, wildcards: Any) -> str | None:
        """Under our Slurm profile, the runs that train together are one submission."""
        if not (self.on_cluster and self._is_main_process):
            return None
        if len(group := self._group_of(self.plan.run_at(wildcards.run))) == 1:
            return None
        self._workflow.submit_as_one_job(name := groups.name_of(group))
        return name

    def _group_of(self, run: Run) -> groups.Group:
        return groups.groups_of(self.plan, uses_gpu(self.settings, on_cluster=self.on_cluster)).get(run.id, (run,))

    def _trained_with(self, run: Run) -> groups.Group:
        """Those of its group that the targets need. Until the jobs are known, that is the whole group."""
        if not groups.are_announced():
            return self._group_of(run)
        return run, *map(self.plan.run_at, groups.companions_of(run.id))

    def threads(self, wildcards: Any) -> int:
        return self.settings.threads_for(wildcards.get("dataset") or wildcards.run.partition("/")[0])

    def training_threads(self, wildcards: Any) -> int:
        """For a job that has no run, those of its data set's first run."""
        run = self.plan.run_at(wildcards.run) if wildcards.get("run") else self.plan.main_runs[wildcards.dataset][0]
        return costs.training_threads(self.settings, run, uses_gpu(self.settings), self._trained_with(run))

    def measuring_threads(self, wildcards: Any) -> int:
        return costs.measuring_threads(self.settings, wildcards.run.partition("/")[0])

    def priority(self, wildcards: Any) -> int:
        return start.priority(self.plan, self.plan.run_at(wildcards.run))

    # Targets

    def all_runs(self, _wildcards: Any) -> list[str]:
        packings = map(self._receipts.data, sources_to_compare(self.plan))
        return [*(self.inputs.run_file(run) for run in self.plan.runs.values()), *packings]

    def shown_runs(self, _wildcards: Any) -> list[str]:
        return [self.inputs.run_file(run) for run in self._shown.runs()]

    def all_tables_and_figures(self, _wildcards: Any) -> list[str]:
        """Those whose data set is in the study, a user's own too."""
        return [path for rule in self._shown.always.values() for path in rule.outputs]

    def in_the_report(self, _wildcards: Any) -> list[str]:
        return self._shown.report_inputs()

    def all_measurements(self, _wildcards: Any) -> list[str]:
        """Those behind the figures and the claims, and the user's own."""
        return self._measurement_files(lambda _name: True)

    def gpu_work(self, wildcards: Any) -> list[str]:
        """Every run, and those of `all_measurements` that get a GPU."""
        on_gpus = {measurement_made_in(rule.outputs) for rule in self._rules.all if rule.asks_for_a_gpu}
        return [*self.all_runs(wildcards), *self._measurement_files(on_gpus.__contains__)]

    def _measurement_files(self, is_wanted: Callable[[str], bool]) -> list[str]:
        own = [
            Selection(part, everything, (name,), lesions=True)
            for name, each in self.settings.measurements.items()
            for part in each.datasets
        ]
        selections = [
            replace(each, measurements=names)
            for each in (*self._shown.selections(), *own)
            if each.is_in(self.settings) and (names := tuple(filter(is_wanted, each.measurements)))
        ]
        files = dict.fromkeys(path for selection in selections for path in self.inputs.files(selection))
        return [*files, *map(self._receipts.data, sources_to_compare(self.plan))]

    def gathered(self, name: str, _wildcards: Any) -> list[str]:
        """One measurement's files, for the data sets that the study uses it on."""
        return [self.path(f"measurements/{dataset}/{name}.csv") for dataset in self._measured_on(name)]

    def by_epoch(self, name: str, _wildcards: Any) -> list[str]:
        """The same for its figures by epoch."""
        return [path for dataset in self._measured_on(name) for path in self.figure(f"{dataset}/{name}_by_epoch")]

    def comparisons(self, name: str, _wildcards: Any) -> list[str]:
        """The same for its comparisons, on every data set that has a pair."""
        self._require_pairs(datasets := [dataset for dataset in self.plan.pairs if self.pairs_on(dataset, name)])
        return [path for dataset in datasets for path in self.figure(f"{dataset}/{name}", "comparisons")]

    def measurement_names(self) -> list[str]:
        """Of the rules so far."""
        return [name for rule in self._workflow.rules() if (name := measurement_made_in(rule.outputs))]

    def summary_modules(self, name: str) -> list[str]:
        """For `code_of`: the module of the function that a measurement's summary calls, if there is one."""
        summary = self.inputs.summaries.get(name)
        return [summary.derive.partition(":")[0]] if summary and summary.derive else []

    def figures_on(self, part: str) -> Iterator[tuple[str, list[Runs], dict[str, Any]]]:
        """The name, inputs and params of each figure so far, as if it were of this data set. Not the sweep's."""
        for name, rule in tables_and_figures(self._workflow.rules(), self.plan.outputs).items():
            selections = selections_of(rule).values()
            if rule.outputs[0].endswith(".png") and not any(each.sweep for each in selections):
                yield name, [Runs(replace(each, part=part), self.inputs.files) for each in selections], rule.params

    # Around the jobs

    def before_jobs(self) -> None:
        """For `onstart`. It is not called in a dry run, which therefore needs no data."""
        with plain_errors():
            start.prepare_jobs(self.plan, self._workflow, self._stored)
            self._list_measurements()
            if self._workflow.runs_jobs_here and uses_gpu(self.settings):
                self._workflow.put_the_gpus_work_first(local_memory_mb())
            self._group_training()

    def _group_training(self) -> None:
        """A group's first job trains all its runs that the targets need. The other jobs then find their runs finished.

        Another cluster's executor would start those jobs at once, each with a GPU. So there every run trains alone.
        """

        def group_of(job: Job) -> str | None:
            is_training = job.outputs and job.outputs[0].endswith(".trained")
            return groups.name_of(self._group_of(self.plan.run_at(job.wildcards["run"]))) if is_training else None

        needed = defaultdict(list)
        for job in self._workflow.jobs_to_run() if self.on_cluster or self._workflow.runs_jobs_here else ():
            if name := group_of(job):
                needed[name].append(self.plan.run_at(job.wildcards["run"]))
        groups.announce(shared := [runs for runs in needed.values() if runs[1:]])
        self._workflow.work_out_resources_again()
        if shared and not self.on_cluster:
            self._workflow.run_one_at_a_time(group_of)

    def after_jobs(self) -> None:
        with plain_errors():
            print(write_run_list(self.plan), file=sys.stderr)

    def _list_measurements(self) -> None:
        """For `open_study`: a run also holds the files of other studies, with other settings."""
        groups = {group_of(run.dataset, run.recipe.network.pretrained): run for run in self.plan.runs.values()}
        listed: dict[str, dict[str, dict[str, str]]] = {group: {} for group in groups}
        for name in self.measurement_names():
            for group, run in groups.items():
                with suppress(UserError):  # a broken rule stops only the targets that need it
                    wanted = self.inputs.measurement(name, run)
                    listed[group][name] = {"file": wanted.file, "code": wanted.code.hash}
        write_measurement_list(self.plan, listed)

    # What the rules add up to

    def _measured_on(self, name: str) -> list[str]:
        rules, own = self._shown.tables_and_figures.values(), self.settings.measurements.get(name)
        selections = [*EVIDENCE.values(), *(each for rule in rules for each in selections_of(rule).values())]
        usual = {each.part for each in selections if name in each.measurements and not each.repeat}
        parts = own.datasets if own else [*(usual or PARTS), *self.settings.own_datasets]
        return [
            dataset for part in self.settings.parts if part in parts and (dataset := self.settings.dataset_in(part))
        ]

    def _require_pairs(self, datasets: Iterable[str]) -> None:
        if not datasets:
            with plain_errors():
                raise UserError("There is nothing to compare. Set `compare` to pairs of the models that are measured.")

    def _named(self, wildcards: Any) -> Run:
        for run in self.plan.main_runs.get(wildcards.dataset, ()):
            if (run.model, str(run.seed)) == (wildcards.model, wildcards.seed):
                return run
        models = "; ".join(dict.fromkeys(run.model for run in self.plan.main_runs.get(wildcards.dataset, ())))
        with plain_errors():
            raise UserError(
                f"The study has no seed {wildcards.seed} of {wildcards.model} on {wildcards.dataset}. "
                f"Its models there: {models or 'none'}."
            )
