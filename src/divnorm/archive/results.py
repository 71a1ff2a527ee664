"""Copying a study's runs and outputs into another results folder."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.files import Damaged, write_json
from divnorm.results.listing import group_of, read_measurement_list, read_run_list
from divnorm.results.measurement import at_epoch, read_origin, why_due
from divnorm.results.output import read_output_record, record_path
from divnorm.results.record import FINISHED, HISTORY, PREDICTIONS, Record, check_file, status_of, weights_name
from divnorm.workflow.freshness import remembered_checksum

RESULTS = Path("results")


def run_files(study: Path) -> Iterator[Path]:
    """The records of its finished runs, and their current measurements under its settings. `study` is its folder."""
    listing = read_measurement_list(study)
    for folder, record in _finished_runs(study):
        yield folder / FINISHED
        for name in (HISTORY, PREDICTIONS):
            if name == HISTORY or (folder / name).exists():
                check_file(folder, record, name)
                yield folder / name
        for wanted in listing["measurements"][group_of(folder.parents[1].name, bool(record.pretrained))].values():
            for file in (folder / at_epoch(wanted["file"], epoch) for epoch in (None, *listing["keep_epochs"])):
                if _is_current(file, record, wanted["code"]):
                    yield from (file, file.with_suffix(".json"))


def _is_current(file: Path, record: Record, code: str) -> bool:
    """In a copy without the weights, an outdated measurement could never be made again."""
    with suppress(Damaged):
        return not why_due(file, record, read_origin(file, record).function, code, remembered_checksum)
    return False


def weight_files(study: Path) -> Iterator[Path]:
    epochs = read_measurement_list(study)["keep_epochs"]
    for folder, record in _finished_runs(study):
        if record.status != "diverged" and not (folder / weights_name()).exists():
            raise UserError(
                f"{folder / weights_name()} is not there. Put it back, or run `snakemake archive`, which leaves out "
                "the weights."
            )
        for name in map(weights_name, (None, *epochs)):
            if (folder / name).exists():
                check_file(folder, record, name, remembered_checksum)
                yield folder / name


def _finished_runs(study: Path) -> Iterator[tuple[Path, Record]]:
    for folder in dict.fromkeys(study.parent / row["folder"] for row in read_run_list(study)):
        if record := status_of(folder)[1]:
            yield folder, record


def archived(path: Path, results_dir: Path) -> Path:
    """A result's place in an archive. Any other file keeps its path."""
    return RESULTS / path.relative_to(results_dir) if path.is_relative_to(results_dir) else path


def copy(file: Path, results_dir: Path, to: Path) -> None:
    """To the same place in the results folder `to`. A link is replaced by what it leads to."""
    target = to / file.relative_to(results_dir)
    target.parent.mkdir(parents=True, exist_ok=True)
    if file.is_dir():
        shutil.copytree(file, target)
    else:
        shutil.copyfile(file, target)


def copy_outputs(outputs: Sequence[Path], results_dir: Path, folder: Path) -> None:
    """Those of one rule, into a workflow folder. Their record then reads as if they had been made there."""
    for output in outputs:
        copy(output, results_dir, folder / RESULTS)
    if not (record := read_output_record(outputs[0])):
        return
    for files in ("sources", "outputs"):
        record[files] = {str(archived(Path(path), results_dir)): digest for path, digest in record[files].items()}
    record |= {"params": _with_usual_results_dir(record["params"]), "arguments": ""}
    write_json(folder / archived(record_path(outputs[0]), results_dir), record)


def _with_usual_results_dir(params: Any) -> Any:
    if not isinstance(params, dict):
        return params
    return {
        key: str(RESULTS) if key == "results_dir" else _with_usual_results_dir(each) for key, each in params.items()
    }
