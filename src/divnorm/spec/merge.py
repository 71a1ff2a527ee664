"""Laying one source of settings over a study."""

from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from divnorm.errors import UserError, suggestion
from divnorm.spec.fields import NAME_PATTERN, PARTS, PerPart
from divnorm.spec.study import Study


def overlay(study: Study, settings: dict[str, Any], origin: str) -> Study:
    """Mappings merge key by key; anything else replaces. An error names `origin` and the setting."""
    try:
        merged = _merge(study, _with_nulls(settings), ())
        return Study.model_validate(merged)
    except ValidationError as error:
        # A list given where a number or a list will do fails twice; the list's complaint is the apt one.
        errors = error.errors()
        apt = next((each for each in errors if each["type"] != "float_type"), errors[0])
        raise UserError(f"{origin}: {_describe(apt, merged)}") from error
    except UserError as error:
        raise UserError(f"{origin}: {error}") from error


def _with_nulls(value: Any) -> Any:
    """Snakemake hands over the `null` of a command line as text."""
    if isinstance(value, dict):
        # A user's own settings are theirs to interpret.
        return {str(key): item if key == "settings" else _with_nulls(item) for key, item in value.items()}
    return None if isinstance(value, str) and value.strip().lower() in ("", "null", "none") else value


def _merge(old: Any, new: Any, where: tuple[str, ...]) -> Any:
    if not isinstance(old, BaseModel | dict):
        return new
    merged = old.model_dump() if isinstance(old, BaseModel) else dict(old)
    if isinstance(old, PerPart) and not isinstance(new, dict) and (new is not None or len(where) > 1):
        new = dict.fromkeys(PARTS, new)
    if new is None:  # an empty section
        return merged
    if not isinstance(new, dict):
        raise UserError(f"{'.'.join(where)} should hold `key: value` settings, not {new!r}.")
    current = dict(old)
    for key, value in new.items():
        if isinstance(old, dict):
            key = next((known for known in current if known.lower() == key.lower()), key)
        elif key not in current:
            raise UserError(f"unknown setting {'.'.join((*where, key))}. {_nearest(key, old)}")
        merged[key] = _merge(current.get(key), value, (*where, key))
    return merged


def _nearest(key: str, section: BaseModel) -> str:
    for name, inner in section:
        if isinstance(inner, BaseModel) and key in type(inner).model_fields and key not in PARTS:
            return f"Did you mean '{key}' under '{name}'?"
    return suggestion(key, type(section).model_fields)


def _describe(error: ErrorDetails, settings: Any) -> str:
    keys = []
    for part in error["loc"]:  # it also holds the names of types, which mean nothing to a user
        if isinstance(settings, dict) and part in settings:
            keys.append(str(part))
            parent, settings = settings, settings[part]
    if keys[-1] in PARTS and parent.keys() == set(PARTS) and parent["cifar100"] is parent["imagenet"]:
        keys.pop()
    setting = ".".join(keys)
    if error["type"] == "extra_forbidden":
        return f"unknown setting {setting}."
    if error["type"] == "missing":
        return f"{setting} needs a `{error['loc'][-1]}`."
    if error["input"] is None:
        return f"{setting} has no value{'; write [] for an empty list' if error['type'] == 'list_type' else ''}."
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
    if error.get("ctx", {}).get("pattern") == NAME_PATTERN:
        problem = "should be up to 64 letters, digits and _ . + -, starting with a letter or digit"
    return f"{setting}: {error['input']!r} {problem[0].lower()}{problem[1:]}{'' if problem[-1] in '.?' else '.'}"
