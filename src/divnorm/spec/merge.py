"""Laying one source of settings over a study."""

from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from divnorm.errors import UserError, suggestion
from divnorm.spec.fields import NAME_PATTERN, NAME_RULE, PARTS, ByDataset, PerPart, Section
from divnorm.spec.study import Study
from divnorm.spec.yaml_file import Unquoted, meaning, nested

_NOTHING = ("", None, "null", "none", "None")
_ADDED = "datasets: {cifar10: {like: cifar100}}"
_TURNING_OFF = {
    "stabilizer": "Write `{calibrate: true, clip_norm: 1}` for on, or `{calibrate: false, clip_norm: null}` for off.",
    "sweep": "To leave it out, write `sweep: {models: []}`.",
    "exceptions": "To remove an exception, set its `second_filter` and `divisive` to null.",
    "measurements": "To leave a measurement out, give it `datasets: []`.",
}


def overlay(study: Study, settings: dict[str, Any], origin: str) -> Study:
    """Mappings merge key by key; anything else replaces. An error names `origin` and the setting."""
    try:
        merged = _merge(study, settings, ())
        return Study.model_validate(merged)
    except ValidationError as error:
        # A list given where a number or a list will do fails twice; the list's complaint is the apt one.
        errors = error.errors()
        apt = next((each for each in errors if each["type"] != "float_type"), errors[0])
        raise UserError(f"{origin}: {_describe(apt, merged)}") from error
    except UserError as error:
        raise UserError(f"{origin}: {error}") from error


def _merge(old: Any, new: Any, where: tuple[str, ...]) -> Any:
    own = where[:1] == ("measurements",) and len(where) > 2  # a user's own settings are theirs to interpret
    replaces = where[:1] in (("models",), ("vary",)) and len(where) == 2
    if replaces or not isinstance(old, BaseModel | dict) or (own and len(where) > 3 and not isinstance(new, dict)):
        return None if isinstance(new, Unquoted) and not new and not own else new
    merged = old.model_dump() if isinstance(old, BaseModel) else dict(old)
    if isinstance(old, PerPart) and not isinstance(new, dict) and (new not in _NOTHING or len(where) > 1):
        merged, new = {}, dict.fromkeys(PARTS, new)  # for added data sets too
    if not isinstance(new, dict):
        _check_is_empty(new, bool(merged), where)
        return merged
    current = dict(old)
    for key, value in ((str(key), value) for key, value in new.items()):
        is_added = isinstance(old, ByDataset) and key not in type(old).model_fields
        if isinstance(old, BaseModel) and key not in current and not is_added:
            raise UserError(f"unknown setting {'.'.join((*where, key))}. {_nearest(key, old)}")
        if not own and not is_added:
            key = next((known for known in current if known.lower() == key.lower()), key)
        cleared = isinstance(old, Section) and (old.is_optional(key) or is_added) and value is None
        merged[key] = None if cleared else _merge(current.get(key), value, (*where, key))
    return merged


def _check_is_empty(new: Any, has_settings: bool, where: tuple[str, ...]) -> None:
    """A heading with nothing under it changes nothing. So would `null`, which some mean as "off"."""
    setting, advice = ".".join(where), _TURNING_OFF.get(where[0], "")
    if new not in _NOTHING:
        raise UserError(f"{setting} should hold `key: value` settings, not {new!r}. {advice}".strip())
    if new != "" and has_settings and advice:
        raise UserError(f"{setting}: null could mean off, or unchanged. {advice} To keep it, remove the line.")


def _nearest(key: str, section: BaseModel) -> str:
    if "." in key and key.partition(".")[0] in type(section).model_fields:
        return f"Write `{nested(key, '...')}`."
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
    if keys[0] == "datasets" and len(keys) == 2 and error["type"] in ("model_type", "literal_error"):
        allowed = f"should be {error['ctx']['expected']}" if keys[1] in PARTS else "is not understood"
        return (
            f"{setting}: {error['input']!r} {allowed}. To add another data set, give it a name of its own, as in "
            f"`{_ADDED}`."
        )
    if keys[0] == "models" and error["type"] == "value_error" and error["input"] is not None:
        return f"{setting}: {error['msg'].removeprefix('Value error, ').rstrip('.')}.".replace("?.", "?")
    if error["type"] == "missing":
        return f"{setting} needs a `{error['loc'][-1]}`."
    given = meaning(error["input"]) if isinstance(error["input"], Unquoted) else error["input"]
    if given is None:
        is_list = error["type"] == "list_type" or keys[0] == "models"
        return f"{setting} has no value{'; write [] for an empty list' if is_list else ''}."
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
    if error["type"] in ("int_parsing", "float_parsing"):
        problem = "should be a number"
    if error.get("ctx", {}).get("pattern") == NAME_PATTERN:
        problem = NAME_RULE
    return f"{setting}: {given!r} {problem[0].lower()}{problem[1:]}{'' if problem[-1] in '.?' else '.'}"
