"""Reading the Snakefile's rules, which alone say what each result is made from."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.errors import UserError, suggestion
from divnorm.results.record import MEASUREMENTS
from divnorm.spec.families import Selection


@dataclass(frozen=True)
class Runs:
    """An input function for some runs, or for their measurements."""

    selection: Selection
    files: Callable[[Selection], list[str]] = field(repr=False)

    def __call__(self, _wildcards: Any) -> list[str]:
        return self.files(self.selection)


class Rules:
    """Ask only once the Snakefile has been read: a user's rules may come last."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    def making(self, output: str) -> Any:
        return self._by_output[str(output)]

    def with_input(self, function: Callable[..., Any]) -> list[Any]:
        return self._by_input[id(function)]

    def measuring(self, name: str) -> Any:
        if name not in self._measuring:
            raise UserError(f"No rule makes a measurement {name!r}. {suggestion(name, self._measuring)}")
        return self._measuring[name]

    @cached_property
    def _by_output(self) -> dict[str, Any]:
        return {str(rule.output[0]): rule for rule in self._workflow.rules if rule.output}

    @cached_property
    def _by_input(self) -> dict[int, list[Any]]:
        found: dict[int, list[Any]] = {}
        for rule in self._workflow.rules:
            for item in rule.input:
                found.setdefault(id(item), []).append(rule)
        return found

    @cached_property
    def _measuring(self) -> dict[str, Any]:
        return {name: rule for rule in self._workflow.rules if (name := measurement_of(rule))}


def measurement_of(rule: Any) -> str | None:
    found = re.search(rf"/{MEASUREMENTS}/(\w+)-\{{key", str(rule.output[0])) if rule.output else None
    return found[1] if found else None


def exhibits(rules: Iterable[Any], folder: Path) -> dict[str, Any]:
    """The rules of the tables and figures in a study's folder, by the name of their files."""
    homes = folder / "tables", folder / "figures"
    return {
        Path(rule.output[0]).stem: rule
        for rule in rules
        if rule.output and Path(rule.output[0]).parent in homes and selections_of(rule)
    }


def selections_of(rule: Any) -> dict[str, Selection]:
    """By the inputs' names."""
    names = {id(item): name for name, item in rule.input.items()}
    inputs = enumerate(rule.input)
    return {names.get(id(item), f"input{number}"): item.selection for number, item in inputs if isinstance(item, Runs)}


def inputs_of(rule: Any, wildcards: Any, *, but: Callable[..., Any] | None = None) -> list[str]:
    found = [
        item(wildcards) if callable(item) and not isinstance(item, str) else item
        for item in rule.input
        if item is not but
    ]
    return [str(path) for each in found for path in (each if isinstance(each, list | tuple) else [each])]


def params_of(rule: Any, wildcards: Any, *names: str) -> dict[str, Any]:
    """Those of the given names, or all."""

    def value_of(item: Any) -> Any:
        if not callable(item):
            return item
        return item(wildcards, **({"output": rule.output} if "output" in inspect.signature(item).parameters else {}))

    return {name: value_of(item) for name, item in rule.params.items() if name in names or not names}
