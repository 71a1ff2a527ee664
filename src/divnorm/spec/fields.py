"""The building blocks of the settings' types."""

from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# The part that a data set plays in the paper, named after the one that plays it there.
PaperPart = Literal["cifar100", "imagenet"]
PARTS: tuple[PaperPart, ...] = ("cifar100", "imagenet")
Init = Literal["he", "pytorch"]
Augmentation = Literal["resized-crop", "pad-crop", "flip"]
Precision = Literal["auto", "float32", "bfloat16"]
T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class PerPart(Section, Generic[T]):
    """One value for each of the paper's two data sets, or for what stands in its place."""

    cifar100: T
    imagenet: T

    @model_validator(mode="before")
    @classmethod
    def _spread(cls, value: Any) -> Any:
        return value if isinstance(value, dict | PerPart) else dict.fromkeys(PARTS, value)

    def __getitem__(self, part: PaperPart) -> T:
        value: T = getattr(self, part)
        return value


def per_part(cifar100: Any, imagenet: Any) -> Any:
    """The default of a `PerPart` field."""
    return Field(default={"cifar100": cifar100, "imagenet": imagenet}, validate_default=True)


def both(value: Any) -> Any:
    return per_part(value, value)


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _expand(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError as error:
        raise ValueError("names a home folder that does not exist") from error


Count = Annotated[int, BeforeValidator(_refuse_boolean), Field(ge=1)]
Number = Annotated[float, BeforeValidator(_refuse_boolean), Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
UserPath = Annotated[Path, AfterValidator(_expand)]
# Names become folders and Snakemake wildcards.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, coerce_numbers_to_str=True)]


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
