"""The inputs that make Snakemake run a rule again when its stored result is out of date."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from divnorm.results.measurement import at_epoch, epoch_of, weights_of
from divnorm.results.output import Reason, why_outdated
from divnorm.results.plan import Plan, Run
from divnorm.workflow.freshness import REASONS, Receipts, StoredRuns, input_that_forces_rerun, is_forcing, stored_files
from divnorm.workflow.frozen import force, is_forced
from divnorm.workflow.inputs import JobInputs, RuleIndex, measurement_made_in, selections_of
from divnorm.workflow.internals import Rule, Workflow


class RerunInputs:
    def __init__(
        self,
        plan: Plan,
        workflow: Workflow,
        rules: RuleIndex,
        inputs: JobInputs,
        receipts: Receipts,
        stored: StoredRuns,
    ) -> None:
        self._plan, self._workflow, self._rules = plan, workflow, rules
        self._inputs, self._receipts, self._stored = inputs, receipts, stored

    def of_rules_with(self, check: Callable[..., Any], wildcards: Any) -> list[str]:
        """Rules that inherit their inputs share one `check`."""
        found = [
            self._of_measurement(rule, wildcards) if measurement_made_in(rule.outputs) else self._of_output(rule, check)
            for rule in self._rules.with_input(check)
        ]
        return max(found, key=lambda inputs: any(is_forcing(path) for path in inputs))

    def _of_measurement(self, rule: Rule, wildcards: Any) -> list[str]:
        run, name = self._plan.run_at(wildcards.run), str(measurement_made_in(rule.outputs))
        wanted = self._inputs.measurement(name, run)
        file = at_epoch(wanted.file, epoch_of(wildcards.key))
        receipt, reason = self._receipts.measurement(run.id, file), self._stored.why_due(run, file, wanted.code)
        if self._workflow.forces_all or {rule.name, receipt} & self._workflow.forced:
            force(name)
        self._workflow.forget_how_it_was_made(receipt)
        inputs = self.because(reason, Path(receipt))
        # A finished run hangs below the packing that it was trained from, which may since have been purged.
        has_work = (reason or is_forced(name)) and self._stored.record(run) and weights_of(run.folder / file).exists()
        if has_work and "data" in rule.inputs and not self._stored.is_packed[run.dataset]:
            inputs.append(self._receipts.data(run.dataset))
        return inputs

    def _of_output(self, rule: Rule, check: Callable[..., Any]) -> list[str]:
        outputs, reason = list(map(Path, rule.outputs)), None
        newest = max(filter(Path.exists, outputs), key=lambda path: path.stat().st_mtime, default=outputs[0])
        if rule.outputs[0] in self._forced_through_targets:
            reason = Reason.FORCED
        elif newest.exists():
            sources = stored_files(rule.input_files(but=check), self._plan.study.results_dir)
            reason = why_outdated(outputs, {name: rule.param(name) for name in rule.params}, sources)
        runs = [run for each in selections_of(rule).values() for run in self._inputs.ready(each)]
        return self.because_or_to_compare(reason, newest, runs)

    def because_or_to_compare(self, reason: Reason | None, output: Path, runs: list[Run]) -> list[str]:
        """An output waits for any source of its runs to be compared. Snakemake makes a missing input only for a job
        that has another reason to run, and afterwards it would rerun the job for losing that input."""
        if packings := self._inputs.packings_to_compare(runs):
            return [*self.because(reason or Reason.SOURCES, output), *packings]
        earlier = [path for path in self._workflow.inputs_last_time(str(output)) if path.endswith(".packed")]
        return [*self.because(reason, output), *(ancient(path) for path in earlier if Path(path).exists())]

    def because(self, reason: Reason | None, output: Path) -> list[str]:
        """Without a reason, the last one stays as an ancient input: Snakemake reruns a job that has lost an input."""
        if not output.exists():
            return []
        if reason:
            return [input_that_forces_rerun(reason, output)]
        return [ancient(path) for path in self._workflow.inputs_last_time(str(output)) if Path(path).parent == REASONS]

    @cached_property
    def _forced_through_targets(self) -> set[str]:
        """By itself, `all_figures -f` would force only that rule, which makes nothing."""
        targets = [rule for rule in self._rules.all if rule.name in self._workflow.forced and not rule.outputs]
        return {path for rule in targets for path in rule.input_files()}
