"""A stored measurement: a CSV file in its run's folder, and beside it a record of what it was made from."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from divnorm.errors import UserError
from divnorm.files import Damaged, checksum, read_versioned, write_json, write_text
from divnorm.results.record import MEASUREMENTS, Record, weights_name
from divnorm.results.version import made_by

FORMAT_VERSION = 1
_ADDED_COLUMNS = ("model", "seed", "run", "study", "dataset", "synthetic", "partial")
# Earlier hashes of code that gives the same numbers, and what it hashes to now.
_EARLIER_HASHES = {
    "9399c80cf683632e": "cac1383c403df094",  # filters
    "680ed941305894ad": "cac1383c403df094",  # filters
    "700f707636b0828b": "a4714be83dc17774",  # radial_power
    "2e770e142ce75b20": "a4714be83dc17774",  # radial_power
    "c69f256c2420d8f7": "a4714be83dc17774",  # radial_power
    "47e58e3c1575fda8": "7d6559bc1836afb2",  # circular_variance
    "a8956d72b7ed5a1c": "7d6559bc1836afb2",  # circular_variance
    "3f5e329022404201": "7d6559bc1836afb2",  # circular_variance
    "41331815fffca07c": "355bace237784653",  # correlation
    "7044eac4e647eff9": "355bace237784653",  # correlation
    "e33a96010bd01815": "355bace237784653",  # correlation
    "f0af87bb70bd6d0b": "6e8332c9b1a7a4c6",  # correlation_by_filter
    "a609eb50cbe802e0": "6e8332c9b1a7a4c6",  # correlation_by_filter
    "6c5154b3d758b76d": "6e8332c9b1a7a4c6",  # correlation_by_filter
    "27f5d06015237a17": "15ab76e80a642134",  # gini
    "3ebd4a3344a1ec82": "15ab76e80a642134",  # gini
    "4dc00e61d40809b8": "15ab76e80a642134",  # gini
    "9addf82ac8ac666b": "1004936aea340363",  # activity
    "d44e1145d8667704": "1004936aea340363",  # activity
    "18ecebdb4a000473": "1004936aea340363",  # activity
    "6d67727d6544d76e": "1a8389b098d40c4e",  # attacks
    "8cba1f64f1a6c1c1": "1a8389b098d40c4e",  # attacks
    "b28d278a3a9d5bb2": "1a8389b098d40c4e",  # attacks
    "81eb7fd42adc9c67": "9f2e657ac80cdff9",  # shape_bias
    "4ed357f3931ada17": "9f2e657ac80cdff9",  # shape_bias
    "d998bf5f9d47f223": "9f2e657ac80cdff9",  # shape_bias
    "ed957875424d33ff": "bd442bf9ca8f5e7d",  # mean_field
    "2639c71200bd8e78": "bd442bf9ca8f5e7d",  # mean_field
    "06c50533c13e79c5": "bd442bf9ca8f5e7d",  # mean_field
    "c5937b2034894b1b": "6b7b3cc492642de5",  # simulation
    "e92674bf392fe938": "6b7b3cc492642de5",  # simulation
    "826d2406e62ce6ea": "6b7b3cc492642de5",  # simulation
}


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
            raise UserError(f"{maker} has a column {name!r}. Rename it: we add {', '.join(_ADDED_COLUMNS)}.")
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
    return origin.model_copy(update={"code": todays_hash(origin.code)})


def todays_hash(code: str) -> str:
    return _EARLIER_HASHES.get(code, code)


def state_of(
    file: Path, record: Record, function: str, code: str, checksum_of: Callable[[Path], str] = checksum
) -> Literal["current", "kept", "due"]:
    """`kept`: made by other code, but the weights are gone. `due`: it has to be measured."""
    weights = weights_of(file)
    try:
        origin = read_origin(file, record)
    except Damaged:
        return "due"
    same_code = (origin.function, origin.code) == (function, code) or record.status != "learned"
    if not weights.exists():
        return "current" if same_code else "kept"
    return "current" if same_code and (not origin.weights or origin.weights == checksum_of(weights)) else "due"


def check_measurable(file: Path, record: Record) -> None:
    """For a measurement that is due."""
    weights = weights_of(file)
    if record.status == "learned" and not weights.exists():
        try:
            read_origin(file, record)
        except Damaged as error:
            raise UserError(
                f"{error} Making it needs {weights}, which is not there. Copy the weights here, or measure where "
                "they are."
            ) from error
