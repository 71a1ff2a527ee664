"""The schema and the reference page, generated from the settings' types: `make reference`."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from divnorm.files import write_text
from divnorm.spec.fields import PerPart
from divnorm.spec.site import Site
from divnorm.spec.study import Study

INTRODUCTION = """\
# All settings

Generated from the types in `src/divnorm/spec/` by `make reference`. The defaults are the `paper` study.
A setting marked † takes one value, or one for each data set, as in `{cifar100: 30, imagenet: 1}`.
"""
# Pydantic leaves its own names on bounds that follow a validator, and editors would ignore them.
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def generated_files() -> dict[str, str]:
    page = [INTRODUCTION]
    for title, of_site in (("The study", False), ("The site (also allowed in `config/local.yaml`)", True)):
        rows = _rows(Study(), "", [name for name in Study.model_fields if (name in Site.model_fields) == of_site])
        page += [f"## {title}\n", "| setting | default | meaning |", "|---|---|---|", *rows, ""]
    return {"settings.md": "\n".join(page), "schema.json": json.dumps(_schema(), indent=1, ensure_ascii=False) + "\n"}


def _schema() -> dict[str, Any]:
    """For editors. A study file may also say `extends`, and give one value for both data sets."""
    schema = Study.model_json_schema()
    schema["properties"] |= {name: {"type": "string"} for name in ("extends", "study")}
    definitions = schema.pop("$defs")

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        kept = (key for key in node if key not in ("$ref", "title", "default", "required"))
        own = {_BOUNDS.get(key, key): inline(node[key]) for key in kept}
        if "$ref" not in node:
            return own
        name = node["$ref"].rpartition("/")[2]
        target = inline(definitions[name])
        if name.startswith("PerPart"):
            target = {"anyOf": [target["properties"]["cifar100"], target]}
        return target | own

    return dict(inline(schema))


def _rows(section: BaseModel, prefix: str, names: list[str]) -> Iterator[str]:
    for name in names:
        value = getattr(section, name)
        meaning = " ".join((type(section).model_fields[name].description or "").split())
        if isinstance(value, PerPart):
            default = value.cifar100 if value.cifar100 == value.imagenet else value.model_dump()
            yield f"| `{prefix}{name}` † | `{_as_yaml(default)}` | {meaning} |"
        elif isinstance(value, BaseModel):
            if meaning:
                yield f"| `{prefix}{name}` | | {meaning} |"
            yield from _rows(value, f"{prefix}{name}.", list(type(value).model_fields))
        else:
            yield f"| `{prefix}{name}` | `{_as_yaml(section.model_dump(mode='json')[name])}` | {meaning} |"


def _as_yaml(value: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = True, 10**6
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump([value], text)
    return text.getvalue().strip()[1:-1]


if __name__ == "__main__":
    for file_name, text in generated_files().items():
        write_text(Path("config", file_name), text)
