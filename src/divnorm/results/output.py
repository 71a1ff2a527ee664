"""A figure, a table or another of a study's outputs: the record, hidden beside it, of what it was made from."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from divnorm.files import Damaged, checksum, read_versioned, write_json
from divnorm.results.version import made_by

FORMAT_VERSION = 1


class Reason(StrEnum):
    """Why a stored result is made again, in words that can be a file's name."""

    CODE = "its-code-changed"
    SETTINGS = "its-settings-changed"
    SOURCES = "what-it-was-made-from-changed"
    DAMAGED = "it-is-damaged-or-edited"
    FORCED = "it-is-forced"


def record_path(output: Path) -> Path:
    return output.with_name(f".{output.stem}.json")


def checksums(files: Iterable[Path]) -> dict[str, str | None]:
    return {str(file): checksum(file) if file.is_file() else None for file in files}


def write_output_record(outputs: Sequence[Path], params: Mapping[str, Any], sources: Mapping[str, Any]) -> None:
    content = {"params": _plain(params), "sources": sources, "outputs": checksums(outputs), "made_by": made_by()}
    content["arguments"] = os.environ.get("DIVNORM_STUDY_ARGUMENTS")  # those that chose the study
    write_json(record_path(outputs[0]), {"format_version": FORMAT_VERSION, **content})


def read_output_record(output: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return read_versioned(record_path(output), FORMAT_VERSION)
    except (FileNotFoundError, Damaged):
        return {}


def why_outdated(outputs: Sequence[Path], params: Mapping[str, Any], sources: Iterable[Path]) -> Reason | None:
    """By content and not by times, which copying, syncing and reverting an edit change. None if they are current."""
    record, params = read_output_record(outputs[0]), _plain(params)
    if record.get("outputs") != checksums(outputs):
        return Reason.DAMAGED
    if record["params"].get("code") != params.get("code"):
        return Reason.CODE
    if record["sources"] != checksums(sources):
        return Reason.SOURCES
    return None if record["params"] == params else Reason.SETTINGS


def _plain(params: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(params, default=str))
