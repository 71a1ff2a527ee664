"""What the rules that lead up to a run need: `download`, `pack`, `fetch`, `check_node`, `train` and `weights`."""

from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.results.output import Reason
from divnorm.results.plan import Plan, Run
from divnorm.results.record import weights_name
from divnorm.spec.study import Study
from divnorm.workflow import costs, groups, start
from divnorm.workflow.freshness import Receipts, StoredRuns
from divnorm.workflow.inputs import JobInputs
from divnorm.workflow.internals import Workflow
from divnorm.workflow.logs import plain_errors
from divnorm.workflow.machine import uses_gpu
from divnorm.workflow.rerun_inputs import RerunInputs


class Training:
    def __init__(
        self,
        plan: Plan,
        workflow: Workflow,
        inputs: JobInputs,
        receipts: Receipts,
        stored: StoredRuns,
        rerun: RerunInputs,
    ) -> None:
        self._plan, self._workflow, self._inputs = plan, workflow, inputs
        self._receipts, self._stored, self._rerun = receipts, stored, rerun
        self.downloaded = receipts.packing("{dataset}", "{packing}", "downloaded")
        self.packed = receipts.packing("{dataset}", "{packing}")
        self.fetched = receipts.fetched("{run}")

    def download(self, wildcards: Any) -> list[str]:
        """Nothing if the user has a copy of the data set."""
        packed, downloaded = self.packed.format(**wildcards), self.downloaded.format(**wildcards)
        self._workflow.forget_how_it_was_made(packed)
        self._workflow.forget_how_it_was_made(downloaded)
        return [downloaded] if self._workflow.is_main_process and self._plan.download(wildcards.dataset) else []

    def prerequisites(self, wildcards: Any) -> list[str]:
        """Besides the images: a pretrained model's download, a lesion's parent, and on Slurm the check of a node."""
        if not self._workflow.is_main_process:
            return []
        run, needed = self._plan.run_at(wildcards.run), []
        if run.recipe.network.pretrained:
            needed.append(fetched := self._receipts.fetched(run.id))
            self._workflow.forget_how_it_was_made(fetched)
        if run.parent:
            needed.append(self._receipts.run(run.parent.id))
        return needed if self._stored.record(run) else [*needed, *start.node_check_to_pass(self._plan)]

    def group(self, wildcards: Any) -> str | None:
        return groups.submission_of(self._plan, self._workflow, self._plan.run_at(wildcards.run))

    def priority(self, wildcards: Any) -> int:
        return start.priority(self._plan, self._plan.run_at(wildcards.run))

    def threads(self, wildcards: Any) -> int:
        """For a job that has no run, those of its data set's first run."""
        plan = self._plan
        run = plan.run_at(wildcards.run) if wildcards.get("run") else plan.main_runs[wildcards.dataset][0]
        return costs.training_threads(plan.study, run, uses_gpu(plan.study), groups.trained_with(plan, run))

    def cost(self, study: Study, run: Run, gpu: bool) -> costs.Cost:
        return costs.training(study, run, gpu, groups.trained_with(self._plan, run))

    # Snakemake reruns nothing for a change in a parameter that takes `output`.

    def folder(self, wildcards: Any, output: Any) -> str:
        return str(self._plan.run_at(wildcards.run).folder)

    def log(self, wildcards: Any, output: Any) -> str:
        return str(self._plan.training_log(wildcards.run))

    # The link to a run's weights, which is named by data set, model and seed

    def linked_run(self, wildcards: Any) -> list[str]:
        run = self._named(wildcards)
        link = Path(self._plan.outputs, "weights", wildcards.dataset, wildcards.model, f"seed{run.seed}.safetensors")
        with plain_errors():
            self._stored.record(run)
            has_moved = link.exists() and link.resolve() != (run.folder / weights_name()).resolve()
            because = self._rerun.because_or_to_compare(Reason.SOURCES if has_moved else None, link, [run])
            return [self._inputs.run_file(run), *because]

    def weights(self, wildcards: Any) -> str:
        return str(self._named(wildcards).folder / weights_name())

    def _named(self, wildcards: Any) -> Run:
        for run in self._plan.main_runs.get(wildcards.dataset, ()):
            if (run.model, str(run.seed)) == (wildcards.model, wildcards.seed):
                return run
        models = "; ".join(dict.fromkeys(run.model for run in self._plan.main_runs.get(wildcards.dataset, ())))
        with plain_errors():
            raise UserError(
                f"The study has no seed {wildcards.seed} of {wildcards.model} on {wildcards.dataset}. "
                f"Its models there: {models or 'none'}."
            )
