"""A stored measurement: a CSV file in its run's folder, and beside it a record of what it was made from."""

import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from divnorm.errors import UserError
from divnorm.files import Damaged, checksum, read_versioned, write_json, write_text
from divnorm.results.output import Reason
from divnorm.results.record import MEASUREMENTS, Record, weights_name
from divnorm.results.version import made_by

FORMAT_VERSION = 1
_ADDED_COLUMNS = ("model", "seed", "run", "study", "dataset", "synthetic", "partial")
# By the modules that a measurement's rule names: their hash `today`, and the `earlier` hashes of code that gives the
# same numbers for AlexNet, or draws from the same distribution.
EARLIER_HASHES = Path(__file__).with_name("earlier_hashes.json")


class Origin(BaseModel):
    format_version: int = FORMAT_VERSION
    function: str
    code: str
    settings: dict[str, Any]
    # Measurements that were stored before these were kept have none of them.
    checksum: str | None = None  # of the CSV file
    weights: str | None = None  # their checksum
    data: str | None = None  # its fingerprint
    made_by: dict[str, str | None] = {}


def file_name(measurement: str, key: str) -> str:
    return f"{MEASUREMENTS}/{measurement}-{key}.csv"


def at_epoch(file: str, epoch: int | None) -> str:
    """The file of the same measurement of a kept epoch.

    >>> at_epoch("gini-0a.csv", 3), epoch_of(at_epoch("gini-0a.csv", 3)), epoch_of("gini-0a.csv")
    ('gini-0a_epoch003.csv', 3, None)
    """
    return file if epoch is None else f"{file.removesuffix('.csv')}_epoch{epoch:03d}.csv"


def epoch_of(file: str | Path) -> int | None:
    found = re.search(r"_epoch(\d+)(\.csv)?$", str(file))
    return int(found[1]) if found else None


def weights_of(file: Path) -> Path:
    return file.parents[1] / weights_name(epoch_of(file))


def check_columns(columns: list[str], maker: object) -> None:
    """Gathering the runs would overwrite a column that has the name of one of ours."""
    for name in columns:
        if name in _ADDED_COLUMNS:
            raise UserError(
                f"{maker} has a column {name!r}. Rename it, since divnorm adds these columns itself: "
                f"{', '.join(_ADDED_COLUMNS)}."
            )
        if columns.count(name) > 1:
            raise UserError(f"{maker} has two columns named {name!r}.")


def write_measurement(file: Path, text: str, record: Record, function: str, code: str, settings: Any) -> None:
    weights = weights_of(file)
    write_text(file, text)
    origin = Origin(
        function=function,
        code=code,
        settings=settings,
        checksum=checksum(file),
        weights=record.files.get(weights.name) or (checksum(weights) if weights.exists() else None),
        data=record.data.fingerprint,
        made_by=made_by(),
    )
    write_json(file.with_suffix(".json"), origin.model_dump())


def read_origin(file: Path, record: Record) -> Origin:
    """Raises Damaged unless the file is whole and belongs to the run that `record` describes."""
    try:
        origin = Origin.model_validate(read_versioned(file.with_suffix(".json"), FORMAT_VERSION))
        if origin.checksum:
            whole = checksum(file) == origin.checksum
        else:
            whole = record.status != "learned" or file.read_bytes().endswith(b"\n")
    except FileNotFoundError as error:
        raise Damaged(f"{error.filename} is missing.") from error
    except (ValidationError, Damaged) as error:
        raise Damaged(f"{file.with_suffix('.json')} is damaged.") from error
    if not whole:
        raise Damaged(f"{file} is damaged, or has been changed.")
    if record.files.get(weights_of(file).name, origin.weights) != origin.weights and origin.weights:
        raise Damaged(f"{file} was measured on other weights.")
    return origin.model_copy(update={"code": todays_hash(origin.code, record)})


def todays_hash(code: str, record: Record) -> str:
    return _renamed_hashes().get(code, code) if record.settings.network.network == "alexnet" else code


@cache
def _renamed_hashes() -> dict[str, str]:
    modules = json.loads(EARLIER_HASHES.read_bytes()).values()
    return {earlier: module["today"] for module in modules for earlier in module["earlier"]}


def why_due(
    file: Path, record: Record, function: str, code: str, checksum_of: Callable[[Path], str] = checksum
) -> Reason | None:
    """Why it has to be measured. None if it is current, or if other code made it but the weights are gone."""
    try:
        origin = read_origin(file, record)
    except Damaged:
        return Reason.DAMAGED
    if not (weights := weights_of(file)).exists():
        return None
    is_unmeasured = record.status == "failed_to_learn" and not file.stat().st_size
    if is_unmeasured or ((origin.function, origin.code) != (function, code) and record.status != "diverged"):
        return Reason.CODE
    return Reason.SOURCES if origin.weights and origin.weights != checksum_of(weights) else None


def check_measurable(file: Path, record: Record) -> None:
    """For a measurement that is due."""
    weights = weights_of(file)
    if record.status == "learned" and not weights.exists():
        try:
            read_origin(file, record)
        except Damaged as error:
            raise UserError(
                f"{error} Making it needs {weights}, which is not there. Copy the weights here, or run the workflow on "
                "the machine that has them."
            ) from error
