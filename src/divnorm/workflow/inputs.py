"""From what a rule asks for to its input files, and to the labels that tell its job what each file is."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.errors import UserError, suggestion
from divnorm.files import checksum
from divnorm.results.inputs import FigureInputs, MeasurementRef, RunRef, Summary
from divnorm.results.listing import group_of
from divnorm.results.measurement import at_epoch
from divnorm.results.plan import Plan, Run
from divnorm.results.record import FINISHED, MEASUREMENTS, weights_name
from divnorm.spec.datasets import Dataset
from divnorm.spec.families import Selection, Traits
from divnorm.spec.study import PAPER_MODELS
from divnorm.workflow.code_hash import Measurement
from divnorm.workflow.freshness import Receipts, StoredRuns
from divnorm.workflow.internals import Rule, Workflow
from divnorm.workflow.logs import plain_errors

MATPLOTLIBRC = Path("matplotlibrc")


@dataclass(frozen=True)
class Runs:
    """An input function for some runs, or for their measurements."""

    selection: Selection
    files: Callable[[Selection], list[str]] = field(repr=False)

    def __call__(self, _wildcards: Any) -> list[str]:
        return self.files(self.selection)


def selections_of(rule: Rule) -> dict[str, Selection]:
    """By the inputs' names."""
    return {name: item.selection for name, item in rule.inputs.items() if isinstance(item, Runs)}


def measurement_made_in(outputs: list[str]) -> str | None:
    """Its name, from the outputs of a rule or of a job."""
    found = re.search(rf"/{MEASUREMENTS}/(\w+)-[^/]+\.csv$", outputs[0]) if outputs else None
    return found[1] if found else None


def tables_and_figures(rules: Iterable[Rule], folder: Path) -> dict[str, Rule]:
    """The rules of those in a study's folder, by the name of their files."""
    homes = folder / "tables", folder / "figures"
    return {
        Path(rule.outputs[0]).stem: rule
        for rule in rules
        if rule.outputs and Path(rule.outputs[0]).parent in homes and selections_of(rule)
    }


class RuleIndex:
    """Ask only once the Snakefile has been read: a user's rules may come last."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow

    @cached_property
    def all(self) -> list[Rule]:
        return list(self._workflow.rules())

    def making(self, output: str) -> Rule:
        return self._by_output[str(output)]

    def with_input(self, function: Callable[..., Any]) -> list[Rule]:
        return self._by_input[id(function)]

    def measuring(self, name: str) -> Rule:
        if name not in self._by_measurement:
            raise UserError(f"No rule makes a measurement {name!r}. {suggestion(name, self._by_measurement)}")
        return self._by_measurement[name]

    @cached_property
    def _by_output(self) -> dict[str, Rule]:
        return {rule.outputs[0]: rule for rule in self.all if rule.outputs}

    @cached_property
    def _by_input(self) -> dict[int, list[Rule]]:
        found = defaultdict(list)
        for rule in self.all:
            for item in rule.inputs.values():
                found[id(item)].append(rule)
        return found

    @cached_property
    def _by_measurement(self) -> dict[str, Rule]:
        return {name: rule for rule in self.all if (name := measurement_made_in(rule.outputs))}


class JobInputs:
    def __init__(self, plan: Plan, rules: RuleIndex, receipts: Receipts, stored: StoredRuns) -> None:
        self._plan, self._rules, self._receipts, self._stored = plan, rules, receipts, stored
        self._measurements: dict[tuple[str, str], Measurement] = {}
        self.summaries: dict[str, Summary] = {}  # as the rules state them

    def measurement(self, name: str, run: Run) -> Measurement:
        """What its rule says about it."""
        if (key := (name, group_of(run.dataset, run.recipe.network.pretrained))) not in self._measurements:
            code, settings = (self._rules.measuring(name).param(each, run=run.id) for each in ("code", "settings"))
            self._measurements[key] = Measurement.of(self._plan.study, name, code, settings)
        return self._measurements[key]

    def ready(self, selection: Selection) -> list[Run]:
        """All of its runs; in a partial study, those that are finished and measured."""

        def is_ready(run: Run) -> bool:
            due = (self._stored.why_due(run, file, wanted.code) for file, wanted in self._measured(selection, run))
            return bool(self._stored.record(run)) and not any(due)

        runs = [run for run in self._plan.select(selection) if not self._is_left_out(selection, run)]
        return list(filter(is_ready, runs)) if self._plan.study.partial else runs

    def _is_left_out(self, selection: Selection, run: Run) -> bool:
        """A run that diverged never had weights, and stays to be counted among the failures."""
        if not selection.where_possible or not (record := self._stored.record(run)) or record.status == "diverged":
            return False
        files = [run.folder / self.measurement(name, run).file for name in selection.measurements]
        return not (run.folder / weights_name()).exists() and not all(file.exists() for file in files)

    def files(self, selection: Selection) -> list[str]:
        with plain_errors():
            runs = self.ready(selection)
            if not selection.measurements:
                return [self.run_file(run) for run in runs]
            return [self._measurement_file(run, file) for run in runs for file, _ in self._measured(selection, run)]

    def run_file(self, run: Run) -> str:
        """A partial study is given files that no rule makes, and that a running workflow has not locked."""
        return str(run.folder / FINISHED) if self._plan.study.partial else self._receipts.run(run.id)

    def _measurement_file(self, run: Run, file: str) -> str:
        return str(run.folder / file) if self._plan.study.partial else self._receipts.measurement(run.id, file)

    def packings_to_compare(self, runs: Iterable[Run]) -> list[str]:
        """The data sets that must be packed first, which compares their images with those that the runs saw."""
        datasets = {run.dataset for run in runs if self._stored.may_be_of_other_images(run)}
        return [self._receipts.data(dataset) for dataset in sorted(datasets)]

    def labels(self, target: str, selection: Selection, caption: str = "") -> dict[str, Any]:
        plan, study, runs = self._plan, self._plan.study, self.ready(selection)
        name = study.dataset_in(selection.part)
        left_out = Dataset(f"no data set, since datasets.{selection.part} is left out", 0)
        dataset = plan.datasets[name].dataset if name else left_out
        added = [model for model, norms in study.models.items() if PAPER_MODELS.get(model) != norms]
        added += [run.model for run in plan.main_runs.get(name or "", ()) if not _is_papers(run)]
        measurements = {each: self._about(each, run) for each in selection.measurements for run in runs[:1]}
        return FigureInputs(
            study=study.name,
            target=target,
            caption=caption,
            results_dir=str(study.results_dir),
            planned_runs=len(plan.select(selection)) if study.partial else None,
            without_weights=Counter(run.model for run in plan.select(selection) if self._is_left_out(selection, run)),
            dataset=dataset.title,
            part=selection.part,
            generated=dataset.generated,
            full_size=dataset.full_size,
            runs=[self._reference_to(run, selection, measurements) for run in runs],
            keep_epochs=sorted(set(study.keep_epochs)) if selection.epochs else [],
            same_layer_code=study.same_layer_code,
            style=study.style,
            matplotlibrc=checksum(MATPLOTLIBRC) if MATPLOTLIBRC.exists() else None,
            added_models=list(dict.fromkeys(added)),
            measurements=measurements,
        ).model_dump(mode="json")

    def _about(self, name: str, run: Run) -> MeasurementRef:
        wanted = self.measurement(name, run)
        return MeasurementRef(
            file=wanted.file,
            settings=wanted.settings,
            code=wanted.code.hash,
            of_weights=self._rules.measuring(name).inputs.keys().isdisjoint({"data", "stimuli"}),
            summary=self.summaries.get(name),
        )

    def _reference_to(self, run: Run, selection: Selection, measurements: dict[str, MeasurementRef]) -> RunRef:
        files = {name: self.measurement(name, run).file for name in measurements}
        return RunRef(
            id=run.id,
            model=run.model,
            seed=run.seed,
            synthetic=run.recipe.data.dataset.generated,
            varied=run.varied,
            traits=run.traits,
            epochs=self._epochs(selection, run),
            files={name: file for name, file in files.items() if file != measurements[name].file},
        )

    def _measured(self, selection: Selection, run: Run) -> list[tuple[str, Measurement]]:
        wanted, epochs = [self.measurement(name, run) for name in selection.measurements], self._epochs(selection, run)
        return [(at_epoch(each.file, epoch), each) for each in wanted for epoch in (*epochs, None)]

    def _epochs(self, selection: Selection, run: Run) -> list[int]:
        """Those of `keep_epochs` that can be had. A run may have been trained before the study asked for them."""
        if not selection.epochs:
            return []
        record = self._stored.record(run)

        def can_be_had(epoch: int) -> bool:
            files = [run.folder / at_epoch(self.measurement(name, run).file, epoch) for name in selection.measurements]
            is_there = (run.folder / weights_name(epoch)).exists() or all(file.exists() for file in files)
            return is_there or not record or record.status != "learned"

        kept = sorted(set(self._plan.study.keep_epochs))
        return [epoch for epoch in kept if epoch < run.recipe.epochs and can_be_had(epoch)]


def _is_papers(run: Run) -> bool:
    return run.name in PAPER_MODELS and run.traits == Traits(tuple(PAPER_MODELS[run.name]))
