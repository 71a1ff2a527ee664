"""What the rules `archive` and `archive_with_weights` are made from."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.archive.folder import workflow_files
from divnorm.archive.own_code import OwnCode, own_code
from divnorm.errors import UserError
from divnorm.results.output import Reason
from divnorm.results.plan import Plan
from divnorm.results.record import FINISHED, MEASUREMENTS
from divnorm.spec.site import Site
from divnorm.spec.study import Study
from divnorm.workflow.freshness import input_that_forces_rerun, stored_files
from divnorm.workflow.frozen import STATE
from divnorm.workflow.inputs import selections_of
from divnorm.workflow.internals import Rule, Workflow
from divnorm.workflow.logs import plain_errors


class Archive:
    """Every file that goes into an archive is an input of its rule, so that `study.check()` sees any change."""

    def __init__(self, study: Study, workflow: Any, after: Iterable[str | Callable[[Any], list[str]]]) -> None:
        """`after` has the inputs of the targets that come first."""
        self._study, self._workflow, self._after = study, Workflow(workflow), list(after)
        self._root = self._workflow.snakefile_folder.parents[1]  # it is made in workflow/rules/

    def inputs_of(self, checksum: str) -> Callable[[Any], list[str]]:
        """The rule's output is the `checksum` beside the archive."""
        return lambda _wildcards: self._inputs(Path(checksum)) if self._workflow.is_main_process else []

    def _inputs(self, checksum: Path) -> list[str]:
        with plain_errors():
            if self._study.partial:
                raise UserError("An archive holds a whole study, and `partial` is set. Run it without `partial`.")
            results = [*self._needed, *(path for rule in self._rules for path in rule.outputs)]
            covered = set(stored_files(results, self._study.results_dir))
            further = [str(file) for file in self._stored_files() if file not in covered]
            if checksum.exists() and not checksum.with_suffix("").exists():
                further.append(input_that_forces_rerun(Reason.DAMAGED, checksum))
            return sorted({*results, *further, *map(str, self._files.values())})

    def contents(self, _wildcards: Any, output: Any) -> dict[str, Any]:
        return {
            "settings": self._study.model_dump(mode="json", exclude=set(Site.model_fields)),
            "files": {str(name): str(file) for name, file in self._files.items()},
            "libraries": self._own_code.libraries,
            "outputs": [rule.outputs for rule in self._rules],
            "all_figures": [rule.outputs[0] for rule in self._rules if rule.outputs[0] in self._needed],
        }

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self._study)

    @cached_property
    def _needed(self) -> set[str]:
        return {str(path) for each in self._after for path in ([each] if isinstance(each, str) else each(None))}

    @cached_property
    def _rules(self) -> list[Rule]:
        """Those of `all_figures`, those of any other output that the study has made, and those that these read."""
        rules = [rule for rule in self._workflow.rules() if self._writes_an_output(rule)]
        wanted = self._needed | {
            rule.outputs[0]
            for rule in rules
            if Path(rule.outputs[0]).exists() and all(each.is_in(self._study) for each in selections_of(rule).values())
        }
        found: list[Rule] = []
        while more := [rule for rule in rules if rule not in found and wanted.intersection(rule.outputs)]:
            found += more
            wanted |= {path for rule in more for path in _named_inputs(rule)}
        return [rule for rule in rules if rule in found]

    def _writes_an_output(self, rule: Rule) -> bool:
        def is_output(path: str) -> bool:
            return Path(path).is_relative_to(self._plan.folder) and "{" not in path and not path.endswith(".sha256")

        return bool(rule.outputs) and all(map(is_output, rule.outputs))

    def _stored_files(self) -> list[Path]:
        """A run may hold measurements that no figure needs."""
        patterns = FINISHED, f"{MEASUREMENTS}/[!.]*.csv"
        return [file for run in self._plan.runs.values() for each in patterns for file in run.folder.glob(each)]

    @cached_property
    def _own_code(self) -> OwnCode:
        return own_code(self._plan, self._root)

    @cached_property
    def _files(self) -> dict[Path, Path]:
        """All but the results, by their place in the archive."""
        named = {Path(path) for rule in self._rules for path in _named_inputs(rule)}
        beside = [path for path in named if not path.is_absolute() and ".." not in path.parts]
        study = self._study
        sources = filter(None, dict(study.sources).values())
        stored = self._plan.folder, study.results_dir / "runs", study.data_dir, *sources, STATE
        kept = [path for path in beside if not any(map(path.is_relative_to, stored))]
        read = {file: file for path in kept for file in (path, *path.rglob("*")) if file.is_file()}
        return dict(sorted((read | self._own_code.files | workflow_files(self._root)).items()))


def _named_inputs(rule: Rule) -> list[str]:
    return rule.input_files(but=rule.inputs.get("check"))
