"""The `study` of the rules. Folders made by `divnorm init` call it, so what is public here has to keep working."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import IOFile
from snakemake.iocontainers import Wildcards

from divnorm.claims.sources import SOURCES
from divnorm.errors import UserError
from divnorm.report.captions import CAPTIONS
from divnorm.results.listing import group_of
from divnorm.results.measurement import at_epoch, epoch_of, file_name, weights_of
from divnorm.results.output import is_current
from divnorm.results.pairs import pairs_on
from divnorm.results.record import weights_name
from divnorm.results.run import Run
from divnorm.spec.families import Choice, Selection, everything
from divnorm.spec.fields import PARTS
from divnorm.workflow import labels, stimuli
from divnorm.workflow.code_hash import Code
from divnorm.workflow.costs import Cost
from divnorm.workflow.frozen import force, is_forced
from divnorm.workflow.labels import Measurement
from divnorm.workflow.logs import plain_errors
from divnorm.workflow.resources import resources
from divnorm.workflow.rules import Rules, Runs, exhibits, inputs_of, measurement_of, params_of, selections_of
from divnorm.workflow.session import Session
from divnorm.workflow.sources import sources_of


class StudyFiles(Session):
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        super().__init__(workflow, config)
        self.settings = self._settings()
        self._rules = Rules(workflow)
        self._measurements: dict[tuple[str, str], Measurement] = {}
        self.downloaded = self._receipts.packing("{dataset}", "{packing}", "downloaded")
        self.packed = self._receipts.packing("{dataset}", "{packing}")
        self.trained = self._receipts.run("{run}")
        self.fetched = self._receipts.fetched("{run}")

    # Outputs

    def path(self, name: str) -> str:
        return str(self.plan.outputs / name)

    def figure(self, name: str) -> list[str]:
        return [self.path(f"figures/{name}.{suffix}") for suffix in ("png", "pdf", "csv")]

    def table(self, name: str) -> list[str]:
        return [self.path(f"tables/{name}.{suffix}") for suffix in ("md", "tex", "csv")]

    def measurement(self, name: str) -> str:
        return f"{self.settings.results_dir}/runs/{{run}}/{file_name(name, '{key}')}"

    def log(self, name: str) -> str:
        return self.path(f"logs/{name}.log")

    # Inputs

    def download(self, wildcards: Any) -> list[str]:
        """Nothing if the user has a copy of the data set."""
        self._settle(self.packed.format(**wildcards), self.downloaded.format(**wildcards))
        return [self.downloaded.format(**wildcards)] if self._plans and self.plan.download(wildcards.dataset) else []

    def data(self, wildcards: Any) -> list[str]:
        """A run's packed images. A job on a cluster does not look for their receipt, which may have been renamed."""
        if not self._plans:
            return []
        run = self.plan.run_at(wildcards.run)
        with plain_errors():
            self._checks.record(run)
        self._settle(self._receipts.run(run.id))
        return [self._receipts.data(run.dataset, run)]

    def fetch(self, wildcards: Any) -> list[str]:
        """Nothing unless the run is a pretrained model."""
        run = self.plan.run_at(wildcards.run)
        if not (self._plans and run.recipe.network.pretrained):
            return []
        self._settle(self._receipts.fetched(run.id))
        return [self._receipts.fetched(run.id)]

    def stimuli(self, wildcards: Any) -> list[str]:
        wanted = stimuli.are_downloaded(self.plan, self.plan.run_at(wildcards.run))
        return [self._receipts.packing(stimuli.NAME, "once", "downloaded")] if wanted else []

    def runs(self, part: str, models: Choice = everything, *, sweep: bool = False, control: bool = False) -> Runs:
        return Runs(Selection(part, models, (), sweep, control), self._files)

    def measurements(
        self, names: str | list[str], part: str, models: Choice = everything, *, epochs: bool = False
    ) -> Runs:
        """With `epochs`, those of `keep_epochs` too."""
        names = [names] if isinstance(names, str) else names
        return Runs(Selection(part, models, tuple(names), epochs=epochs), self._files)

    def compared(self) -> dict[str, Runs]:
        """By data set, the runs of the models in `compare`."""
        named = {name: tuple(model for pair in pairs for model in pair) for name, pairs in self._pairs.items()}
        return {
            f"on_{name}": Runs(Selection(self.settings.part_of(name), control=True, named=models), self._files)
            for name, models in named.items()
        }

    def evidence(self) -> dict[str, Runs]:
        """What the claims rest on."""
        return {name.replace(" ", "_"): Runs(selection, self._files) for name, selection in SOURCES.items()}

    def linked_run(self, wildcards: Any) -> list[str]:
        run, link = (
            self._named(wildcards),
            Path(self.path("weights"), *wildcards[:2], f"seed{wildcards.seed}.safetensors"),
        )
        with plain_errors():
            self._checks.record(run)
            moved = link.exists() and link.resolve() != (run.folder / weights_name()).resolve()
            return [
                self._run_file(run),
                self._signal(link if moved else None),
                *self._unconfirmed([run]),
            ]

    def check(self) -> Callable[[Any], list[str]]:
        """An input that makes the rule run if its stored result is damaged, or does not match its sources."""

        def check(wildcards: Any) -> list[str]:
            if not self._plans:
                return [self._signal(None)]
            with plain_errors():
                found = [
                    self._check_measurement(rule, wildcards)
                    if measurement_of(rule)
                    else self._check_output(rule, check)
                    for rule in self._rules.with_input(check)
                ]
            return min(found, key=lambda inputs: hasattr(inputs[0], "flags"))  # rules that inherit an input share it

        return check

    # Parameters. Snakemake reruns nothing for a change in those that take `output`; `check` covers the labels.

    def command(self, _wildcards: Any, output: Any) -> str:
        return self._python("divnorm.workflow.job")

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

        def has_all(norms: tuple[str, ...]) -> bool:
            chosen = [selection for selection in selections if selection.models(norms)]
            return bool(chosen) and {name for selection in chosen for name in selection.measurements} == set(names)

        return self._request(Path(output[0]).stem, replace(selections[0], models=has_all, measurements=names))

    def evidence_labels(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        selections = selections_of(self._rules.making(output[0])).items()
        return {name.replace("_", " "): self._request(name, each) for name, each in selections if self._has(each)}

    def pairs(self, _wildcards: Any) -> dict[str, list[list[str]]]:
        """The models to compare, under the names of `compared`'s inputs in `evidence_labels`."""
        if not self._pairs:
            with plain_errors():
                raise UserError("There is nothing to compare. Set `compare` to pairs of the study's models.")
        return {f"on_{name}".replace("_", " "): list(map(list, pairs)) for name, pairs in self._pairs.items()}

    def contents(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        captions = {
            name: params_of(rule, Wildcards(), "caption").get("caption") or CAPTIONS.get(name, "")
            for name, rule in self._shown().items()
        }
        return labels.contents(self.plan, self._runs_behind_all(), captions)

    def resources(self, estimate: Callable[..., Cost], *, gpu: bool = False, warning: bool = False) -> dict[str, Any]:
        return resources(self.plan, estimate, gpu=gpu, warning=warning)

    def threads(self, wildcards: Any) -> int:
        return self.plan.study.threads_for(wildcards.get("dataset") or wildcards.run.partition("/")[0])

    def longest_first(self, wildcards: Any) -> int:
        """A priority: a run on photographs takes hours, and one on CIFAR-100 minutes."""
        return int(self.plan.run_at(wildcards.run).recipe.data.dataset.photos)

    # Targets

    def all_runs(self, _wildcards: Any) -> list[str]:
        return [self._run_file(run) for run in self.plan.runs.values()]

    def shown_runs(self, _wildcards: Any) -> list[str]:
        return [self._run_file(run) for run in self._runs_behind_all()]

    def all_exhibits(self, _wildcards: Any) -> list[str]:
        """Every table and figure whose data set is in the study, a user's own too."""
        return [str(path) for rule in self._shown().values() for path in rule.output]

    def all_measurements(self, _wildcards: Any) -> list[str]:
        """Those behind the figures and the claims, and the user's own."""
        own = [
            Selection(part, everything, (name,))
            for name, each in self.settings.measurements.items()
            for part in each.datasets
        ]
        selections = [each for each in (*self._selections(), *own) if each.measurements]
        return list(dict.fromkeys(path for selection in selections for path in self._files(selection)))

    def gathered(self, name: str, _wildcards: Any) -> list[str]:
        """One measurement's files, for the data sets that the study uses it on."""
        return [self.path(f"measurements/{dataset}/{name}.csv") for dataset in self._measured_on(name)]

    def by_epoch(self, name: str, _wildcards: Any) -> list[str]:
        """The same for its figures by epoch."""
        return [path for dataset in self._measured_on(name) for path in self.figure(f"{dataset}/{name}_by_epoch")]

    def _measured_on(self, name: str) -> list[str]:
        own = self.settings.measurements.get(name)
        rules = exhibits(self._workflow.rules, self.plan.outputs).values()
        selections = [*SOURCES.values(), *(each for rule in rules for each in selections_of(rule).values())]
        usual = {each.part for each in selections if name in each.measurements and not each.repeat}
        parts = own.datasets if own else [*(usual or PARTS), *self.settings.own_datasets]
        return [
            dataset for part in self.settings.parts if part in parts and (dataset := self.settings.dataset_in(part))
        ]

    def measurement_names(self) -> list[str]:
        """Of the rules so far."""
        return [name for rule in self._workflow.rules if (name := measurement_of(rule))]

    def figures_on(self, part: str) -> Iterator[tuple[str, list[Runs], dict[str, Any]]]:
        """The name, inputs and params of each figure so far, as if it were of this data set. Not the sweep's."""
        for name, rule in exhibits(self._workflow.rules, self.plan.outputs).items():
            selections = selections_of(rule)
            if rule.output[0].endswith(".png") and not any(each.sweep for each in selections.values()):
                inputs = [Runs(replace(each, part=part), self._files) for each in selections.values()]
                yield name, inputs, dict(rule.params.items())

    def _has(self, selection: Selection) -> bool:
        return selection.is_in(self.settings)

    def _shown(self) -> dict[str, Any]:
        rules = exhibits(self._workflow.rules, self.plan.outputs).items()
        shown = {name: rule for name, rule in rules if all(map(self._has, selections_of(rule).values()))}
        if self.settings.compare and self._pairs:
            with suppress(KeyError):  # rules from before `comparison`
                shown["comparison"] = self._rules.making(self.path("comparison.png"))
        return shown

    @cached_property
    def _pairs(self) -> dict[str, list[tuple[str, str]]]:
        return {name: pairs for name in self.plan.datasets if (pairs := pairs_on(self.plan, name))}

    def _selections(self) -> list[Selection]:
        return [*(each for rule in self._shown().values() for each in selections_of(rule).values()), *SOURCES.values()]

    def _runs_behind_all(self) -> list[Run]:
        return list({run.id: run for selection in self._selections() for run in self._ready(selection)}.values())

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

    def _measurement(self, name: str, run: Run) -> Measurement:
        if (key := (name, group_of(run.dataset, run.recipe.network.pretrained))) not in self._measurements:
            params = params_of(self._rules.measuring(name), Wildcards(fromdict={"run": run.id}), "code", "settings")
            found = labels.measurement(self.plan, name, Code.parse(params["code"]), params["settings"])
            self._measurements[key] = found
        return self._measurements[key]

    def _check_measurement(self, rule: Any, wildcards: Any) -> list[str]:
        run, name = self.plan.run_at(wildcards.run), str(measurement_of(rule))
        wanted = self._measurement(name, run)
        file, asked = run.folder / at_epoch(wanted.file, epoch_of(wildcards.key)), self._workflow.dag_settings
        if asked.forceall or {rule.name, str(file)} & {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}:
            force(name)
        due = self._checks.is_due(run, file, wanted.code)
        inputs = [self._signal(file if due else None)]
        if not due and not weights_of(file).exists():
            self._settle(str(file))
        # A finished run hangs below the packing that it was trained from, which may since have been purged.
        has_work = (due or is_forced(name)) and self._checks.record(run) and weights_of(file).exists()
        if has_work and rule.input.get("data") and not self._checks.is_packed(run.dataset):
            inputs.append(self._receipts.data(run.dataset))
        return inputs

    def _check_output(self, rule: Any, check: Callable[..., Any]) -> list[str]:
        outputs, nothing, selections = list(map(Path, rule.output)), Wildcards(), selections_of(rule).values()
        newest = max(filter(Path.exists, outputs), key=lambda path: path.stat().st_mtime, default=None)
        if newest and str(outputs[0]) not in self._forced_through_targets:
            sources = sources_of(inputs_of(rule, nothing, but=check))
            newest = None if is_current(outputs, params_of(rule, nothing), sources) else newest
        return [self._signal(newest), *self._unconfirmed([run for each in selections for run in self._ready(each)])]

    @cached_property
    def _forced_through_targets(self) -> set[str]:
        """By itself, `all_figures -f` would force only that rule, which makes nothing."""
        asked = self._workflow.dag_settings
        names = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
        targets = [rule for rule in self._workflow.rules if rule.name in names and not rule.output]
        return {path for rule in targets for path in inputs_of(rule, Wildcards())}

    def _settle(self, *outputs: str) -> None:
        """As `--cleanup-metadata` does. Or a new conda environment, say, would have finished work submitted again."""
        for output in outputs:
            if self._plans and Path(output).exists():
                self._workflow.persistence.cleanup_metadata(IOFile(str(output)))
