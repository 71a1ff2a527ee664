"""A run's folder and what it says about itself. Light enough for the Snakefile and the figures."""

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from divnorm.errors import UserError
from divnorm.files import read_versioned
from divnorm.train.recipe import Recipe

FORMAT_VERSION = 1
FINISHED, STARTED, LOCK = "run.json", "started.json", ".lock"
HISTORY, PREDICTIONS, MEASUREMENTS = "history.csv", "predictions.csv", "measurements"
Status = Literal["learned", "failed_to_learn", "diverged"]


class DataFacts(BaseModel):
    fingerprint: str
    generated: bool
    classes: list[str]
    mean: list[float]
    std: list[float]
    training_images: int
    validation_images: int


class Start(BaseModel):
    """What is fixed when a run begins."""

    format_version: int = FORMAT_VERSION
    model: str
    seed: int
    settings: Recipe
    data: DataFacts
    own_code: str | None = None  # a hash of the user's own normalizations
    precision: str
    divisive_path: str | None = None
    hardware: dict[str, Any]
    versions: dict[str, str]
    started: str


class Record(Start):
    """run.json. It is written last, so a run is finished exactly when it exists."""

    status: Status
    epochs_completed: int
    validation_accuracy: float | None = None
    validation_accuracy_augmented: float | None = None
    training_accuracy: float | None = None
    resumed_on: list[dict[str, Any]] = []
    seconds: float
    finished: str


Stored = TypeVar("Stored", bound=Start)


def is_finished(folder: Path) -> bool:
    return (folder / FINISHED).exists()


def read_record(folder: Path) -> Record:
    if not is_finished(folder):
        raise UserError(f"{folder} holds no finished run: it has no {FINISHED}.")
    return _read(Record, folder / FINISHED)


def read_start(folder: Path) -> Start | None:
    """For a finished or half-finished run; None for one that has not begun."""
    try:
        if not is_finished(folder):
            return _read(Start, folder / STARTED)
    except FileNotFoundError:
        pass  # not begun, or finished just now
    return read_record(folder) if is_finished(folder) else None


def _read(kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate(read_versioned(path, FORMAT_VERSION))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise UserError(f"Cannot make sense of {where} in {path}. If a later divnorm wrote it, upgrade.") from error


def weights_name(epoch: int | None = None) -> str:
    return "model.safetensors" if epoch is None else f"epoch{epoch:03d}.safetensors"


def check_fingerprint(folder: Path, trained_on: str, other: Path, fingerprint: str) -> None:
    """Stop if the run in `folder` saw other images than `other`, a packed data set or another run."""
    if trained_on != fingerprint:
        raise UserError(
            f"{folder} was trained on other images than {other} (fingerprint {trained_on[:12]}, not "
            f"{fingerprint[:12]}). Nothing was changed. To go on with the old images, point `sources` at them and "
            "delete the packed data set. "
            f"To start afresh on the new ones, move {folder.parents[1]} away."
        )
