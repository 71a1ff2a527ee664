"""What the claims, the report and the targets that follow from other rules are made from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from divnorm.claims.evidence import EVIDENCE
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.families import Selection, everything
from divnorm.spec.fields import PARTS
from divnorm.workflow.freshness import Receipts, sources_to_compare
from divnorm.workflow.inputs import JobInputs, RuleIndex, Runs, measurement_made_in, selections_of, tables_and_figures
from divnorm.workflow.internals import Workflow
from divnorm.workflow.logs import plain_errors
from divnorm.workflow.shown import Shown


class Targets:
    def __init__(
        self,
        plan: Plan,
        workflow: Workflow,
        rules: RuleIndex,
        inputs: JobInputs,
        receipts: Receipts,
        shown: Shown,
        files_of_figure: Callable[..., list[str]],
    ) -> None:
        self._plan, self._study, self._workflow, self._rules = plan, plan.study, workflow, rules
        self._inputs, self._receipts, self._shown, self._files_of_figure = inputs, receipts, shown, files_of_figure

    # While the Snakefile is read, from the rules so far

    def measurements(self) -> dict[str, list[str]]:
        """By name, for `code_of`: the module of the function that the measurement's summary calls, if there is one."""
        names = filter(None, (measurement_made_in(rule.outputs) for rule in self._workflow.rules()))
        derived = {name: each.derive for name, each in self._inputs.summaries.items() if each.derive}
        return {name: [derived[name].partition(":")[0]] if name in derived else [] for name in names}

    def figures_on(self, part: str) -> Iterator[tuple[str, list[Runs], dict[str, Any]]]:
        """The name, inputs and params of each figure, as if it were of this data set. Not the sweep's."""
        for name, rule in tables_and_figures(self._workflow.rules(), self._plan.outputs).items():
            selections = selections_of(rule).values()
            if rule.outputs[0].endswith(".png") and not any(each.sweep for each in selections):
                yield name, [Runs(replace(each, part=part), self._inputs.files) for each in selections], rule.params

    def gathering(self) -> Iterator[tuple[str, Callable[[Any], list[str]]]]:
        """The name and the input function of each target that only gathers the outputs of other rules."""
        yield "measure_all", lambda _wildcards: self._measurement_files(lambda _name: True)
        yield "gpu_work", self._gpu_work
        for name in self.measurements():
            yield f"measure_{name}", partial(self._gathered, name)
            yield f"compare_{name}", partial(self._comparisons, name)
            if self._study.keep_epochs:
                yield f"{name}_by_epoch", partial(self._by_epoch, name)

    def evidence(self) -> dict[str, Runs]:
        """What the claims rest on."""
        return {name.replace(" ", "_"): Runs(selection, self._inputs.files) for name, selection in EVIDENCE.items()}

    def pairs_on(self, dataset: str, measurement: str | None = None) -> list[list[str]]:
        """Those pairs of `compare` of which both have the measurement."""
        names = (measurement,) if measurement else ()
        selection = Selection(self._study.part_of(dataset), measurements=names, lesions=True)
        own = self._study.measurements.get(measurement or "")
        if own and selection.part not in own.datasets:
            return []
        measured = {run.model for run in self._plan.select(selection)}
        return [list(pair) for pair in self._plan.pairs.get(dataset, ()) if measured.issuperset(pair)]

    def asking_why(self) -> tuple[Runs, list[list[str]]] | None:
        """The Gini index of the lesions, the controls and their baselines, on the first data set that has any. And
        their pairs on all data sets."""
        found = {name: pairs for name in self._plan.datasets if (pairs := self._plan.pairs_that_ask_why(name))}
        if not found:
            return None
        every = list(dict.fromkeys(pair for pairs in found.values() for pair in pairs))
        part, models = self._study.part_of(next(iter(found))), tuple(model for pair in every for model in pair)
        selection = Selection(part, measurements=("gini",), named=models, where_possible=True, lesions=True)
        return Runs(selection, self._inputs.files), list(map(list, every))

    # Once all rules are read, a user's too

    def runs(self, _wildcards: Any) -> list[str]:
        return [*map(self._inputs.run_file, self._plan.runs.values()), *self._packings_to_compare()]

    def tables_and_figures(self, _wildcards: Any) -> list[str]:
        """Those whose data set is in the study."""
        return [path for rule in self._shown.always.values() for path in rule.outputs]

    def report_inputs(self, _wildcards: Any) -> list[str]:
        return [*self._shown.report_inputs(), *map(self._inputs.run_file, self._shown.runs())]

    def report_contents(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        return self._shown.report_contents()

    def _gpu_work(self, wildcards: Any) -> list[str]:
        """Every run, and those measurements of `measure_all` that get a GPU. After this, a study needs no GPU."""
        on_gpus = {measurement_made_in(rule.outputs) for rule in self._rules.all if rule.asks_for_a_gpu}
        return [*self.runs(wildcards), *self._measurement_files(on_gpus.__contains__)]

    def _measurement_files(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """Of the measurements behind the figures and the claims, and of the user's own."""
        own = [
            Selection(part, everything, (name,), lesions=True)
            for name, each in self._study.measurements.items()
            for part in each.datasets
        ]
        selections = [
            replace(each, measurements=names)
            for each in (*self._shown.selections(), *own)
            if each.is_in(self._study) and (names := tuple(filter(is_wanted, each.measurements)))
        ]
        files = dict.fromkeys(path for selection in selections for path in self._inputs.files(selection))
        return [*files, *self._packings_to_compare()]

    def _packings_to_compare(self) -> list[str]:
        return list(map(self._receipts.data, sources_to_compare(self._plan)))

    def _gathered(self, name: str, _wildcards: Any) -> list[str]:
        return [str(self._plan.outputs / f"measurements/{dataset}/{name}.csv") for dataset in self._measured_on(name)]

    def _by_epoch(self, name: str, _wildcards: Any) -> list[str]:
        datasets = self._measured_on(name)
        return [path for dataset in datasets for path in self._files_of_figure(f"{dataset}/{name}_by_epoch")]

    def _comparisons(self, name: str, _wildcards: Any) -> list[str]:
        require_pairs(datasets := [dataset for dataset in self._plan.pairs if self.pairs_on(dataset, name)])
        return [path for dataset in datasets for path in self._files_of_figure(f"{dataset}/{name}", "comparisons")]

    def _measured_on(self, name: str) -> list[str]:
        """The data sets that the study uses a measurement on."""
        study, rules = self._study, self._shown.tables_and_figures.values()
        selections = [*EVIDENCE.values(), *(each for rule in rules for each in selections_of(rule).values())]
        usual = {each.part for each in selections if name in each.measurements and not each.repeat}
        parts = own.datasets if (own := study.measurements.get(name)) else [*(usual or PARTS), *study.own_datasets]
        return [dataset for part in study.parts if part in parts and (dataset := study.dataset_in(part))]


def require_pairs(datasets: Iterable[str]) -> None:
    if not datasets:
        with plain_errors():
            raise UserError("There is nothing to compare. Set `compare` to pairs of the models that are measured.")
