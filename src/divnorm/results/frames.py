"""Runs and their results as DataFrames, for a notebook or for a user's figure. Every file is checked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from divnorm.errors import UserError
from divnorm.results.measurement import epoch_of, read_origin
from divnorm.results.reader import stacked
from divnorm.results.record import HISTORY, Record, check_file, is_finished, read_record, read_start


class Listed(NamedTuple):
    folder: Path
    labels: dict[str, Any]  # dataset, model, seed, run, synthetic, and its values of `vary`


class Frames(ABC):
    def __init__(self, listed: Sequence[Listed]) -> None:
        self._listed = listed

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, finished or not, with its `status` and its final validation `accuracy`."""
        rows = []
        for folder, labels in self._listed:
            record = self._records.get(folder)
            status = record.status if record else "unfinished" if read_start(folder) else "not_started"
            facts = record.model_dump(include={"training_accuracy", "precision", "seconds"}) if record else {}
            rows.append({**labels, "status": status, "accuracy": record and record.validation_accuracy, **facts})
        return pd.DataFrame(rows).astype({"accuracy": float})

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each epoch of each finished run, with the run's `status`. Epoch 0 is the start."""
        tables = []
        for run in self._listed:
            if record := self._records.get(run.folder):
                check_file(run.folder, record, HISTORY)
                tables.append(_labelled(_read(run.folder / HISTORY).assign(status=record.status), run))
        return stacked(tables)

    def measurement(self, name: str) -> pd.DataFrame:
        """Its rows for each run that learned and has it. If kept epochs were measured too, `epoch` tells them apart."""
        found = self._files(name)
        by_epoch, tables = any(epoch_of(file) is not None for _, file in found), []
        for run, file in found:
            record, epoch = self._records[run.folder], epoch_of(file)
            read_origin(file, record)
            with suppress(pd.errors.EmptyDataError):
                if "epoch" in (table := _read(file)) and by_epoch:
                    raise UserError(f"The measurement {name} has a column 'epoch'. Rename it: we add our own.")
                more = {"epoch": record.epochs_completed if epoch is None else epoch} if by_epoch else {}
                tables.append(_labelled(table.assign(**more), run))
        return stacked(tables)

    @abstractmethod
    def _files(self, name: str) -> list[tuple[Listed, Path]]:
        """Of a measurement."""

    @cached_property
    def _records(self) -> dict[Path, Record]:
        return {run.folder: read_record(run.folder) for run in self._listed if is_finished(run.folder)}

    def _learned(self) -> Iterator[tuple[Listed, Record]]:
        for run in self._listed:
            if (record := self._records.get(run.folder)) and record.status == "learned":
                yield run, record


def _read(file: Path) -> pd.DataFrame:
    return pd.read_csv(file, keep_default_na=False, na_values=[""])


def _labelled(table: pd.DataFrame, run: Listed) -> pd.DataFrame:
    return pd.concat([pd.DataFrame([run.labels] * len(table), columns=list(run.labels)), table], axis=1)
