"""The runs behind one table or figure, and the words that say what they were."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from divnorm.report.request import Request, RunRef
from divnorm.train.record import HISTORY, check_fingerprint, read_record

SYNTHETIC = "SYNTHETIC DATA: a test of the workflow, which says nothing about the paper."


class Results:
    """Reads only CSV and JSON files. Numbers come from the runs that learned; the notes count the others."""

    def __init__(self, request: Request, results_dir: Path) -> None:
        self.request = request
        self._runs_dir = results_dir / "runs"
        self.records = {run.id: read_record(self.folder(run)) for run in request.runs}
        self.norms = {run.model: run.norms for run in request.runs}
        self.learned = [run for run in request.runs if self.records[run.id].status == "learned"]
        for run, previous in zip(request.runs[1:], request.runs, strict=False):
            fingerprint, expected = (self.records[each.id].data.fingerprint for each in (run, previous))
            check_fingerprint(self.folder(run), fingerprint, self.folder(previous), expected)

    def folder(self, run: RunRef) -> Path:
        return self._runs_dir / run.id

    def statuses(self, model: str) -> Counter[str]:
        return Counter(self.records[run.id].status for run in self.request.runs if run.model == model)

    def histories(self) -> pd.DataFrame:
        """history.csv of each run that learned, with its model and seed. Empty if none did."""
        frames = [
            pd.read_csv(self.folder(run) / HISTORY).assign(model=run.model, seed=run.seed)
            for run in self.learned
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def labelled(self, numbers: pd.DataFrame) -> pd.DataFrame:
        """With columns that say where they come from, so that a CSV file does so by itself."""
        return numbers.assign(
            study=self.request.study, dataset=self.request.dataset, synthetic=self.request.generated
        )

    def notes(self) -> list[str]:
        learned = f"{len(self.learned)} of {len(self.records)} runs learned."
        notes = [f"Study {self.request.study}: {self._scale()}.", learned, *self._failures()]
        return [SYNTHETIC, *notes] if self.request.generated else notes

    def _scale(self) -> str:
        if not self.records:
            return self.request.dataset
        record = next(iter(self.records.values()))
        size = len(record.data.classes), record.data.training_images, record.data.validation_images
        part = "" if self.request.full_size in (None, size) else "NOT the standard set: "
        return (
            f"{self.request.dataset} ({part}{size[0]:,} classes, {size[1]:,} training and {size[2]:,} validation images), "
            f"width {record.settings.network.width:g}, {counted(record.settings.epochs, 'epoch')}, "
            f"{counted(len({run.seed for run in self.request.runs}), 'seed')}"
        )

    def _failures(self) -> Iterator[str]:
        for model in self.norms:
            counts = self.statuses(model)
            if lost := [
                f"{count} {status.replace('_', ' ')}"
                for status, count in counts.items()
                if status != "learned"
            ]:
                outcome = (
                    f"has {counts['learned']} of {counts.total()} runs" if counts["learned"] else "is missing"
                )
                yield f"{model} {outcome}: {', '.join(lost)}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
