"""Reading stored runs and their measurements back, for figures, claims and notebooks. Every file is checked."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from divnorm.errors import UserError
from divnorm.results.inputs import FigureInputs, ListedRun, RunRef
from divnorm.results.measurement import at_epoch, check_columns, read_origin
from divnorm.results.record import HISTORY, MEASUREMENTS, check_alike, check_file, status_of
from divnorm.spec.families import Norms, Traits
from divnorm.spec.vary import value_as_text

AnyRun = TypeVar("AnyRun", bound=ListedRun)
_FROM_THE_RECORD = {"validation_accuracy_augmented", "training_accuracy", "precision", "seconds"}


class Reader(ABC, Generic[AnyRun]):
    """Some runs as DataFrames. A subclass says only which files hold a measurement."""

    def __init__(self, runs_dir: Path, listed: Sequence[AnyRun], same_layer_code: Collection[str]) -> None:
        self._runs_dir, self._listed = runs_dir, listed
        self._statuses = {run.id: status_of(self.folder_of(run)) for run in listed}
        self.records = {run_id: record for run_id, (_, record) in self._statuses.items() if record}
        self.learned = [run for run in listed if self._statuses[run.id][0] == "learned"]
        self._tables: dict[tuple[Path, bool], pd.DataFrame] = {}
        check_alike({runs_dir / run_id: record for run_id, record in self.records.items()}, same_layer_code)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, finished or not, with its `status` and its final validation `accuracy`."""
        rows = []
        for run in self._listed:
            status, record = self._statuses[run.id]
            row = self._labels(run) | {"status": status, "accuracy": record and record.validation_accuracy}
            if record:
                row |= record.model_dump(include=_FROM_THE_RECORD)
                row["device"] = record.devices
            rows.append(row)
        return pd.DataFrame(rows).astype({"accuracy": float})

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each epoch of each finished run, with the run's `status`. Epoch 0 is the start."""
        return stacked(
            self._with_labels(self.read(run, HISTORY).assign(status=self.records[run.id].status), run)
            for run in self._listed
            if run.id in self.records
        )

    def measurement(self, name: str) -> pd.DataFrame:
        """Its rows for each run that learned and has it. If kept epochs were measured too, `epoch` tells them apart."""
        files = [(run, epoch, file) for run in self.learned for epoch, file in self.files(run, name).items()]
        has_epochs, tables = any(epoch is not None for _, epoch, _ in files), []
        for run, epoch, file in files:
            table = self._read_with_epoch(run, file, epoch) if has_epochs else self.read(run, file)
            tables.append(self._with_labels(table, run))
        return stacked(tables)

    @abstractmethod
    def files(self, run: AnyRun, measurement: str) -> dict[int | None, str]:
        """In the run's folder, by epoch. None is the last."""

    def folder_of(self, run: ListedRun) -> Path:
        return self._runs_dir / run.id

    def read(self, run: ListedRun, file: str, as_text: bool = False) -> pd.DataFrame:
        """One of a run's CSV files. It is read once, so leave it unchanged. `as_text` keeps an id of 007 as it is."""
        if (path := self.folder_of(run) / file, as_text) not in self._tables:
            if file.startswith(MEASUREMENTS):
                read_origin(path, self.records[run.id])
            else:
                check_file(self.folder_of(run), self.records[run.id], file)
            try:
                table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=str if as_text else None)
            except pd.errors.EmptyDataError:  # a user's measurement that returned no rows
                table = pd.DataFrame()
            check_columns(list(table.columns), path)
            self._tables[path, as_text] = table
        return self._tables[path, as_text]

    def code_that_measured(self, run: ListedRun, file: str) -> str:
        return read_origin(self.folder_of(run) / file, self.records[run.id]).code

    def _read_with_epoch(self, run: ListedRun, file: str, epoch: int | None) -> pd.DataFrame:
        if "epoch" in (table := self.read(run, file)):
            raise UserError(
                f"{self.folder_of(run) / file} has a column 'epoch'. Rename it, since divnorm adds a column of that "
                "name."
            )
        return table.assign(epoch=self.records[run.id].epochs_completed if epoch is None else epoch)

    def _labels(self, run: AnyRun) -> dict[str, Any]:
        where = {"dataset": run.id.partition("/")[0], "model": run.model, "seed": run.seed, "run": run.id}
        return where | {"synthetic": run.synthetic} | run.varied

    def _with_labels(self, table: pd.DataFrame, run: AnyRun) -> pd.DataFrame:
        labels = self._labels(run)
        return pd.concat([pd.DataFrame([labels] * len(table), columns=list(labels)), table], axis=1)


class Results(Reader[RunRef]):
    """The finished runs that a table's or figure's rule asks for. Numbers come from those that learned."""

    def __init__(self, inputs: FigureInputs) -> None:
        self.inputs = inputs
        super().__init__(Path(inputs.results_dir, "runs"), inputs.runs, inputs.same_layer_code)
        if gone := [run for run in inputs.runs if run.id not in self.records]:
            raise UserError(f"{self.folder_of(gone[0])} holds no finished run any more. Run the workflow again.")

    @cached_property
    def traits(self) -> dict[str, Traits]:
        """By model, in the study's order."""
        return {run.model: run.traits for run in self.inputs.runs}

    @property
    def pretrained(self) -> list[str]:
        return [model for model, traits in self.traits.items() if traits.pretrained]

    @property
    def lesions(self) -> list[str]:
        return list(dict.fromkeys(run.model for run in self.inputs.runs if self.records[run.id].parent))

    @property
    def seeds(self) -> int:
        return len({run.seed for run in self.inputs.runs if not run.traits.pretrained}) or 1

    @property
    def is_of_weights(self) -> bool:
        return any(each.of_weights for each in self.inputs.measurements.values())

    def name_of(self, norms: Norms) -> str | None:
        """Of the paper's model with these normalizations. If a study has it under two names, the first counts."""
        return next((name for name, traits in self.traits.items() if traits == Traits(norms)), None)

    def statuses(self, model: str) -> Counter[str]:
        return Counter(self.records[run.id].status for run in self.inputs.runs if run.model == model)

    def files(self, run: RunRef, measurement: str) -> dict[int | None, str]:
        if measurement not in self.inputs.measurements:
            raise UserError(f"The figure {self.inputs.target} needs {measurement} among its `measurements`.")
        file = run.files.get(measurement, self.inputs.measurements[measurement].file)
        return {epoch: at_epoch(file, epoch) for epoch in (*run.epochs, None)}

    def histories(self) -> pd.DataFrame:
        """history.csv of each run that learned, with its model and seed."""
        return stacked(_of_run(self.read(run, HISTORY), run) for run in self.learned)

    @property
    def failed(self) -> list[RunRef]:
        """The runs that have an accuracy, but one so low that they failed to learn."""
        return [run for run in self.inputs.runs if self.records[run.id].status == "failed_to_learn"]

    def measured(self, name: str, *, as_text: bool = False, failed_too: bool = False) -> pd.DataFrame:
        """A measurement of the last epoch of each run that learned, with its model and seed."""
        runs = self.learned + self.failed if failed_too else self.learned
        return stacked(_of_run(self.read(run, self.files(run, name)[None], as_text), run) for run in runs)

    def by_epoch(self, name: str) -> pd.DataFrame:
        """The same of the kept epochs and the last, with the column `epoch`."""
        return stacked(
            _of_run(self._read_with_epoch(run, file, epoch), run)
            for run in self.learned
            for epoch, file in self.files(run, name).items()
        )

    def seeds_trained_unlike(self, among: Collection[str] | None = None) -> list[int]:
        """Those on which the models, all or these, differ in their precision or their kind of device."""
        ways: dict[int, set[str]] = {}
        for run in self.learned:
            if not run.traits.pretrained and (among is None or run.model in among):
                ways.setdefault(run.seed, set()).add(self.records[run.id].arithmetic)
        return sorted(seed for seed, own in ways.items() if len(own) > 1)

    def labelled(self, numbers: pd.DataFrame) -> pd.DataFrame:
        """With columns that say where they come from, so that a CSV file does so by itself."""
        inputs = self.inputs
        marks: dict[str, object] = {"partial": True} if inputs.planned_runs is not None else {}
        marks |= {"runs_left_out": sum(inputs.without_weights.values())} if inputs.without_weights else {}
        marks |= {"mixed_precision_or_device": True} if self.seeds_trained_unlike() else {}
        for setting in dict.fromkeys(name for run in inputs.runs for name in run.varied if "model" in numbers):
            values = {run.model: value_as_text(run.varied[setting]) for run in inputs.runs if setting in run.varied}
            marks[setting] = numbers.model.map(values)
        return numbers.assign(study=inputs.study, dataset=inputs.dataset, synthetic=inputs.generated, **marks)


def _of_run(table: pd.DataFrame, run: RunRef) -> pd.DataFrame:
    return table.assign(model=run.model, seed=run.seed, run=run.id)


def stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """A table without rows has no types, and would turn the others' numbers into objects.

    >>> stacked([pd.DataFrame(columns=["a"]), pd.DataFrame({"a": [0.5]})]).a.dtype.name
    'float64'
    """
    every = list(tables)
    return pd.concat([each for each in every if len(each)] or every or [pd.DataFrame()], ignore_index=True)
