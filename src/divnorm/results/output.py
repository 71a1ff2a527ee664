"""A figure, a table or another of a study's outputs: the record, hidden beside it, of what it was made from."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from divnorm.files import Damaged, checksum, read_versioned, write_json
from divnorm.results.version import made_by

FORMAT_VERSION = 1


def record_path(output: Path) -> Path:
    return output.with_name(f".{output.stem}.json")


def checksums(files: Iterable[Path]) -> dict[str, str | None]:
    return {str(file): checksum(file) if file.is_file() else None for file in files}


def write_output_record(outputs: Sequence[Path], params: Mapping[str, Any], sources: Mapping[str, Any]) -> None:
    content = {"params": _plain(params), "sources": sources, "outputs": checksums(outputs), "made_by": made_by()}
    write_json(record_path(outputs[0]), {"format_version": FORMAT_VERSION, **content})


def read_output_record(output: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return read_versioned(record_path(output), FORMAT_VERSION)
    except (FileNotFoundError, Damaged):
        return {}


def is_current(outputs: Sequence[Path], params: Mapping[str, Any], sources: Iterable[Path]) -> bool:
    """By content and not by times, which copying, syncing and reverting an edit change."""
    record = read_output_record(outputs[0])
    return (
        record.get("params") == _plain(params)
        and record.get("outputs") == checksums(outputs)
        and record.get("sources") == checksums(sources)
    )


def _plain(params: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(params, default=str))
