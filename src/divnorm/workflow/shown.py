"""Which tables and figures a study shows, and what its report is told about them."""

from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.claims.evidence import EVIDENCE
from divnorm.results.plan import Plan, Run
from divnorm.spec.families import Selection
from divnorm.spec.site import Site
from divnorm.workflow.inputs import JobInputs, RuleIndex, selections_of, tables_and_figures
from divnorm.workflow.internals import Rule, Workflow


class Shown:
    """Ask only once the Snakefile has been read: a user's rules may come last."""

    def __init__(self, plan: Plan, workflow: Workflow, rules: RuleIndex, inputs: JobInputs) -> None:
        self._plan, self._workflow, self._rules, self._inputs = plan, workflow, rules, inputs

    @cached_property
    def tables_and_figures(self) -> dict[str, Rule]:
        return tables_and_figures(self._rules.all, self._plan.outputs)

    @cached_property
    def always(self) -> dict[str, Rule]:
        """The tables and figures whose data set is in the study."""
        study = self._plan.study
        shown = {
            name: rule
            for name, rule in self.tables_and_figures.items()
            if all(each.is_in(study) for each in selections_of(rule).values())
        }
        if study.compare and self._plan.pairs:
            shown["comparison"] = self._rules.making(str(self._plan.outputs / "comparison.png"))
        return shown

    @cached_property
    def on_request(self) -> dict[str, Rule]:
        """Every other figure that has been drawn, or that this command draws.

        These figures are inputs of the report too. So each is brought up to date before the report shows it, and one
        more figure makes the report out of date.
        """
        usual, asked = {rule.name for rule in (self.tables_and_figures | self.always).values()}, self._asked_for()
        return {
            self._name(rule): rule
            for rule in self._rules.all
            if rule.name not in usual and selections_of(rule) and self._is_a_picture(rule)
            if any(Path(path).resolve() in asked or Path(path).exists() for path in rule.outputs)
        }

    def report_inputs(self) -> list[str]:
        return [path for rule in (self.always | self.on_request).values() for path in rule.outputs]

    def report_contents(self) -> dict[str, Any]:
        """A table or figure is not `made` if the study leaves out its data set."""
        made = self.always | self.on_request
        outputs = {
            name: self._about(rule) | {"made": name in made} for name, rule in (self.tables_and_figures | made).items()
        }
        selections = [*self.selections(), *(each for rule in made.values() for each in selections_of(rule).values())]
        used = [each for each in selections if each.is_in(self._plan.study) and self._plan.select(each)]
        return {
            "settings": self._plan.study.model_dump(mode="json", exclude=set(Site.model_fields) - {"results_dir"}),
            "runs": sorted(run.id for run in self.runs()),
            "measurements": sorted({name for each in used for name in each.measurements}),
            "outputs": outputs,
        }

    def caption(self, rule: Rule) -> str:
        """`use rule` passes a caption on, and it would describe the wrong figure."""
        rules, caption = list(self.tables_and_figures.values()), rule.param("caption") or ""
        earlier = rules[: rules.index(rule)] if rule in rules else []
        return "" if any(each.params.get("caption") == caption for each in earlier) else caption

    def selections(self) -> list[Selection]:
        """Those of the claims, and of the tables and figures that are always shown."""
        return [*(each for rule in self.always.values() for each in selections_of(rule).values()), *EVIDENCE.values()]

    def runs(self) -> list[Run]:
        return list({run.id: run for selection in self.selections() for run in self._inputs.ready(selection)}.values())

    def _asked_for(self) -> set[Path]:
        """The files that this command's targets name. A target such as `compare_gini` names its inputs."""
        targets = self._workflow.targets
        rules = [rule for rule in self._rules.all if rule.name in targets]
        files = [path for rule in rules for path in rule.outputs or rule.input_files()]
        return {Path(path).resolve() for path in (*targets, *files)}

    def _is_a_picture(self, rule: Rule) -> bool:
        return any(path.endswith(".png") and Path(path).is_relative_to(self._plan.outputs) for path in rule.outputs[:1])

    def _stem(self, rule: Rule) -> Path:
        return Path(rule.outputs[0]).relative_to(self._plan.outputs).with_suffix("")

    def _name(self, rule: Rule) -> str:
        """Such as fig02_cifar100, also where a module has put a prefix before the names of the rules."""
        if len((stem := self._stem(rule)).parts) != 3:
            return stem.name
        return f"{'compare_' * (stem.parts[0] == 'comparisons')}{stem.name}_{_part(rule)}"

    def _about(self, rule: Rule) -> dict[str, Any]:
        """A figure that is drawn on another data set has the topic and the caption of the original."""
        stem = self._stem(rule)
        original = self.tables_and_figures.get(stem.name, rule) if stem.parts[0] == "figures" else rule
        return {
            "target": rule.name,
            "stem": stem.as_posix(),
            "part": _part(rule),
            "caption": self.caption(original),
            "topic": original.category,
        }


def _part(rule: Rule) -> str:
    return next(iter(selections_of(rule).values())).part
