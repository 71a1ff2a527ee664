"""Reading settings as YAML 1.2. A value stays the text that was typed, until the setting's type reads it.

So `020` is 20 epochs but the account 020, and `no` is false for a switch but a fine name for a model.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from divnorm.errors import UserError

MAX_SIZE, MAX_DEPTH = 100_000, 20  # the paper's study has under 2,000 characters and 4 levels
TOO_DEEP = f"settings are nested more than {MAX_DEPTH} deep"


class Unquoted(str):
    """Text that may stand for a number, a boolean or null."""

    __slots__ = ()


class _AsTyped(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        _check_size(node)
        return super().construct_document(node)

    def as_typed(self, node: ScalarNode) -> str | None:
        if node.style:
            return str(node.value)
        return None if node.value and str(node.tag).endswith(":null") else Unquoted(node.value)

    def check_mapping_key(self, node: MappingNode, key_node: ScalarNode, mapping: Any, key: Any, value: Any) -> bool:
        if key in mapping:
            raise MarkedYAMLError(problem=f"{key!r} is set twice", problem_mark=key_node.start_mark)
        return True


for _kind in ("null", "bool", "int", "float", "timestamp", "value", "str"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsTyped.as_typed)


@cache
def meaning(text: str) -> Any:
    """The number, boolean or null that YAML 1.2 takes unquoted text for, or else the text.

    >>> [meaning(text) for text in ("020", "1e-3", "true", "", "no", "1:30", "2024-01-05")]
    [20, 0.001, True, None, 'no', '1:30', '2024-01-05']
    """
    parser = YAML(typ="safe", pure=True)
    kind = str(parser.resolver.resolve(ScalarNode, text, (True, False))).rpartition(":")[2]
    return parser.load(text) if kind in ("null", "bool", "int", "float") else str(text)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_SIZE + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if len(source) > MAX_SIZE:
        raise UserError(f"{path} has more than {MAX_SIZE:,} bytes, which is too many for a file of settings.")
    try:
        content = _parse(source)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(f"{place}: {error.problem}.") from error
    except (YAMLError, ValueError) as error:
        raise UserError(f"{path} is not valid YAML in UTF-8: {str(error).splitlines()[0]}.") from error
    if content and not isinstance(content, dict):
        raise UserError(f"{path} should hold settings as `key: value` lines.")
    return content or {}


def read_study_file(path: Path) -> dict[str, Any]:
    if not (settings := read_yaml(path)):
        raise UserError(f"{path} holds no settings. For the paper's study as it is, write `extends: paper`.")
    return settings


def read_arguments(entries: Iterable[str]) -> list[dict[str, Any]]:
    """Each `key=value` of --config, in order. Only a list, a mapping or quoted text is YAML: a path may hold a #."""
    found = []
    for entry in entries:
        key, equals, text = entry.partition("=")
        if not equals:
            raise UserError(f"--config: {entry!r} is not KEY=VALUE. Targets go before --config.")
        if "." in key:
            raise UserError(f"--config: write {entry} as '{nested(key, text).replace(': ', '=', 1)}'.")
        try:
            found.append({key: _parse(text) if re.match(r"""[\[{"']|\w+: """, text) else Unquoted(text)})
        except MarkedYAMLError as error:
            raise UserError(f"--config: cannot read {entry[:200]!r}: {error.problem}.") from error
    return found


def nested(dotted: str, value: str) -> str:
    """
    >>> nested("training.epochs.imagenet", "4")
    'training: {epochs: {imagenet: 4}}'
    """
    return f"{dotted.replace('.', ': {')}: {value}{'}' * dotted.count('.')}"


def _parse(source: bytes | str) -> Any:
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _AsTyped
    try:
        return parser.load(source)
    except RecursionError:
        raise MarkedYAMLError(problem=TOO_DEEP) from None


def _check_size(root: Node) -> None:
    """Counts what an alias stands for at each use, since whatever reads the settings would copy it."""
    size, waiting = 0, [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        size += 1 + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if size > MAX_SIZE:
            raise MarkedYAMLError(problem=f"its aliases expand to more than {MAX_SIZE:,} characters")
        if depth > MAX_DEPTH:
            raise MarkedYAMLError(problem=f"{TOO_DEEP}, or an alias is inside itself", problem_mark=node.start_mark)
        if not isinstance(node, ScalarNode):
            inner = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
            waiting += [(each, depth + 1) for each in inner]
