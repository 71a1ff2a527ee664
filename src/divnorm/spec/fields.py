"""The building blocks of the settings' types."""

import os
import re
import unicodedata
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from divnorm.spec.yaml_file import Unquoted, meaning

# The part that a data set plays in the paper, named after the one that plays it there.
PaperPart = Literal["cifar100", "imagenet"]
PARTS: tuple[PaperPart, ...] = ("cifar100", "imagenet")
Init = Literal["he", "pytorch"]
Augmentation = Literal["resized-crop", "pad-crop", "flip"]
Precision = Literal["auto", "float32", "bfloat16"]
T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="before")
    @classmethod
    def _null(cls, value: Any, info: ValidationInfo) -> Any:
        """An empty value is null, and so is Python's `None` where a setting can be null."""
        if not isinstance(value, str) or (word := value.strip().lower()) not in ("", "null", "none"):
            return value
        optional = cls.is_optional(str(info.field_name))
        return None if optional or word == "null" or (not word and isinstance(value, Unquoted)) else value

    @classmethod
    def is_optional(cls, setting: str) -> bool:
        return setting in cls.model_fields and NoneType in get_args(cls.model_fields[setting].annotation)


class ByDataset(Section):
    """A section that also has a place for each data set that a study adds under its own name."""

    model_config = ConfigDict(extra="allow")

    @property
    def own(self) -> dict[str, Any]:
        return self.model_extra or {}


class PerPart(ByDataset, Generic[T]):
    """One value for each of the paper's two data sets, or for what stands in its place."""

    __pydantic_extra__: dict[str, T] = Field(init=False)
    cifar100: T
    imagenet: T

    @model_validator(mode="before")
    @classmethod
    def _spread(cls, value: Any) -> Any:
        return value if isinstance(value, dict | PerPart) else dict.fromkeys(PARTS, value)

    def __getitem__(self, part: str) -> T:
        """`consistency.checked` gives each added data set its value."""
        value: T = self.own[part] if part in self.own else getattr(self, part)
        return value


def per_part(cifar100: Any, imagenet: Any) -> Any:
    """The default of a `PerPart` field."""
    return Field(default={"cifar100": cifar100, "imagenet": imagenet}, validate_default=True)


def both(value: Any) -> Any:
    return per_part(value, value)


def _number(value: Any) -> Any:
    value = meaning(value) if isinstance(value, str) else value
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


def _expand(path: Path) -> Path:
    # Python would leave a variable that is not set as it is, and take an empty one for the root folder.
    if unset := [bare or braced for bare, braced in _VARIABLE.findall(str(path)) if not os.environ.get(bare or braced)]:
        raise ValueError(f"names the variable {unset[0]}, which is not set")
    try:
        return Path(os.path.expandvars(path)).expanduser()
    except RuntimeError as error:
        raise ValueError("names a home folder that does not exist") from error


def untyped(value: Any) -> Any:
    if isinstance(value, dict):
        return {"null" if key is None else str(key): untyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [untyped(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    # To YAML 1.2 these are text, and a function would take the text "no" for true.
    return {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), meaning(value))


Whole = Annotated[int, BeforeValidator(_number), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1)]
Number = Annotated[float, BeforeValidator(_number), Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
UserPath = Annotated[Path, AfterValidator(_expand)]
# Names become folders and Snakemake wildcards.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$"
NAME_RULE = "should be up to 64 letters, digits and _ . + -, starting with a letter or digit"
Name = Annotated[str, Field(pattern=NAME_PATTERN, coerce_numbers_to_str=True)]
# For a user's own function, whose types we do not know.
OwnSettings = Annotated[dict[str, JsonValue], BeforeValidator(untyped)]


def _study_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)  # an accent may be a character of its own
    if not re.fullmatch(r"[^\W_][\w.+-]{0,63}", name):
        raise ValueError(NAME_RULE)
    return name


StudyName = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_study_name)]  # in any alphabet


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("has an entry twice")
    return values


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Listed = BeforeValidator(_listed)
Distinct = AfterValidator(_distinct)
Names = Annotated[list[Name], Listed, Distinct]
IMPORT_PATH = r"[A-Za-z_][\w.]*[.:][A-Za-z_]\w*"


def _import_path(path: str) -> str:
    if not re.fullmatch(IMPORT_PATH, path):
        raise ValueError("should be an import path such as my_module:my_function")
    return path if ":" in path else ":".join(path.rsplit(".", 1))


def _identifier(name: object) -> object:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", str(name)):
        raise ValueError("should be lower-case letters, digits and _, since it becomes a target's name")
    return name


ImportPath = Annotated[str, AfterValidator(_import_path)]
TargetName = Annotated[str, BeforeValidator(_identifier)]
