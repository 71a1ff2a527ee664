"""A model as a study file writes it: a network and its normalizations, each with options of its own."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, JsonValue, PlainValidator, ValidationError

from divnorm.errors import suggestion
from divnorm.nn.architecture import BLOCKS, BUILT_IN_NETWORKS, BUILT_IN_NORMS, CANONICAL_NORMS, LOWER_BOUNDS, Pool
from divnorm.spec.fields import IMPORT_PATH, Count, Listed, Positive, untyped
from divnorm.spec.lesions import Lesion
from divnorm.spec.recipe_sections import Placement, SomeInitialValues


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("should be odd")
    return size


def _scalars(names: list[str]) -> list[str]:
    if unknown := [name for name in names if name not in LOWER_BOUNDS]:
        raise ValueError(f"should name some of {', '.join(LOWER_BOUNDS)}, not {unknown[0]}")
    return [name for name in LOWER_BOUNDS if name in names]


class DivisiveOptions(SomeInitialValues, Placement):
    exponent: Positive = 2.0
    pool: Pool = "line"
    surround: Annotated[Count, AfterValidator(_odd)] = 1
    learn: Annotated[list[str], Listed, AfterValidator(_scalars)] = Field(default=list(LOWER_BOUNDS))


class Norm(NamedTuple):
    name: str
    options: dict[str, Any]  # none of them at its default


@dataclass(frozen=True)
class Model:
    network: str
    norms: tuple[Norm, ...]

    @classmethod
    def read(cls, written: Any) -> "Model":
        """Raises a ValueError that says what is wrong with it."""
        if not isinstance(written, dict) or any(map(_is_norm, written)):
            written = {"norms": written}
        if unknown := [key for key in written if key not in ("network", "norms")]:
            raise ValueError(
                f"has {unknown[0]!r}. A model is a list of normalizations, or a `network` with its `norms`"
            )
        if (entries := written.get("norms")) in (None, ""):
            raise ValueError("needs its normalizations; write [] for none, as in `norms: []`")
        norms = tuple(map(_norm, entries if isinstance(entries, list) else [entries]))
        if any(first == second and first.name != "divisive" for first, second in pairwise(norms)):
            raise ValueError("has an entry twice")
        return cls(_name(written.get("network", "alexnet"), BUILT_IN_NETWORKS, "network"), norms)

    @property
    def written(self) -> Any:
        """In its shortest form."""
        norms = [{name: options} if options else name for name, options in self.norms]
        return norms if self.network == "alexnet" else {"network": self.network, "norms": norms}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(norm.name for norm in self.norms)

    @property
    def options(self) -> tuple[str, ...]:
        """Of each normalization that has some, as NAME=JSON."""
        return tuple(f"{name}={json.dumps(options, sort_keys=True)}" for name, options in self.norms if options)

    @property
    def divisive_blocks(self) -> set[int]:
        return {block for name, options in self.norms if name == "divisive" for block in options.get("blocks", BLOCKS)}

    @property
    def has_canonical_norm(self) -> bool:
        return any(name in CANONICAL_NORMS for name in self.names)

    @property
    def has_own_network(self) -> bool:
        return self.network not in BUILT_IN_NETWORKS


def _is_norm(name: object) -> bool:
    return str(name).lower() in BUILT_IN_NORMS or bool(re.fullmatch(IMPORT_PATH, str(name)))


def _name(name: object, built_in: tuple[str, ...], what: str) -> str:
    if str(name).lower() in built_in:
        return str(name).lower()
    if not re.fullmatch(IMPORT_PATH, str(name)):
        raise ValueError(f"{name!r} is neither a {what} nor an import path. {suggestion(str(name), built_in)}")
    return str(name)


def _norm(entry: Any) -> Norm:
    (name, given), *more = (entry if isinstance(entry, dict) and entry else {str(entry): {}}).items()
    name, given = _name(name, BUILT_IN_NORMS, "normalization"), {} if given in (None, "") else given
    if more or not isinstance(given, dict):
        raise ValueError(f"should give each normalization its options as {{{name}: {{blocks: [1, 2]}}}}, in a list")
    section = DivisiveOptions if name == "divisive" else Placement
    arguments = {key: untyped(value) for key, value in given.items() if key not in section.model_fields}
    if arguments and name in BUILT_IN_NORMS:
        raise ValueError(f"{name} has no option {min(arguments)!r}. {suggestion(min(arguments), section.model_fields)}")
    try:
        known = section.model_validate({key: value for key, value in given.items() if key not in arguments})
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise ValueError(
            f"{name}.{problem['loc'][0]}: {problem['input']!r} {message[0].lower()}{message[1:]}"
        ) from error
    options = known.model_dump(exclude_defaults=True)
    if options.get("blocks") == list(BLOCKS) and name != "lrn":
        del options["blocks"]
    return Norm(name, options | arguments)


def _pretrained(source: str) -> str:
    if not re.fullmatch(rf"timm:[\w.-]+|{IMPORT_PATH}", source):
        raise ValueError("should be timm:NAME, or the import path of a function that returns the model")
    return source


def _shortest(written: Any) -> Any:
    return (Lesion if Lesion.is_one(written) else Model).read(written).written


_Entry = str | dict[str, JsonValue]
WrittenModel = Annotated[Any, PlainValidator(_shortest, json_schema_input_type=list[_Entry] | _Entry)]
PretrainedSource = Annotated[str, AfterValidator(_pretrained)]
