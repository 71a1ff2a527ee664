"""Comparing stored results with their sources while jobs are planned. Nothing is written under results/."""

import os
from pathlib import Path

from divnorm.files import short_hash
from divnorm.results.manifest import read_manifest
from divnorm.results.measurement import state_of
from divnorm.results.plan import Plan
from divnorm.results.record import (
    HISTORY,
    PREDICTIONS,
    Record,
    check_file,
    check_not_orphaned,
    is_finished,
    read_record,
    weights_name,
)
from divnorm.results.run import Run
from divnorm.workflow.code_hash import Code
from divnorm.workflow.receipts import remembered_checksum


class Checks:
    def __init__(self, plan: Plan) -> None:
        self._records: dict[str, Record | None] = {}
        self._packed = {dataset: bool(read_manifest(plan.packed(dataset))) for dataset in plan.datasets}
        self._unpacked_sources = {
            dataset: short_hash(os.path.realpath(source))
            for dataset, packed in self._packed.items()
            if not packed and not plan.study.partial and (source := plan.source(dataset)) and source.exists()
        }

    def record(self, run: Run) -> Record | None:
        """None if the run is not finished. A run that is damaged stops the workflow."""
        if run.id not in self._records:
            check_not_orphaned(run.folder)
            record = self._records[run.id] = read_record(run.folder) if is_finished(run.folder) else None
            for name in (HISTORY, PREDICTIONS, weights_name()):
                if record and (name == HISTORY or (run.folder / name).exists()):
                    check_file(run.folder, record, name, remembered_checksum)
        return self._records[run.id]

    def is_due(self, run: Run, file: Path, code: Code) -> bool:
        """Whether a measurement has to be made."""
        record = self.record(run)
        return not record or state_of(file, record, code.function, code.hash, remembered_checksum) == "due"

    def is_packed(self, dataset: str) -> bool:
        return self._packed[dataset]

    def may_be_of_other_images(self, run: Run) -> bool:
        """The study names a source that the run is not known to have seen. Only packing it can tell."""
        source = self._unpacked_sources.get(run.dataset)
        return bool(source and (record := self.record(run)) and record.data.source != source)
