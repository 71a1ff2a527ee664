"""The small files that stand in the graph for downloads, packed data sets and runs. All lie in .snakemake/divnorm/.

Snakemake deletes outputs, so it is never told of the real files. Receipts are brought into line with those at every
start, and so a finished run is finished to Snakemake too, wherever it was trained.
"""

import json
import os
import time
from pathlib import Path

from divnorm.files import checksum, short_hash, write_if_changed, write_text
from divnorm.results.manifest import read_manifest
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished
from divnorm.results.run import Run
from divnorm.workflow.sources import STATE

# An input of each job whose result is checked. It is ancient unless that result does not match its sources.
OUTDATED = STATE / "outdated"
REMEMBERED_FROM_BYTES = 10**6


class Receipts:
    """A data set can be purged and packed again. Snakemake would then repeat every job below `pack`, so each packing
    has a number, and a finished run stays below the one that it was trained from.

    `ancient` cannot do this: Snakemake overlooks all that is due below a job that runs, if the edge is ancient.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._folder = STATE / short_hash(str(plan.study.results_dir))
        self._numbers_file = self._folder / "packings.json"
        # By run, the number of its packing; by data set, that of the one to come or at hand.
        self._numbers = json.loads(self._numbers_file.read_bytes()) if self._numbers_file.exists() else {}

    def run(self, run_id: str) -> str:
        return f"{self._folder}/{run_id}.trained"

    def data(self, dataset: str, run: Run | None = None) -> str:
        return self.packing(dataset, self._numbers.get(run.id if run else dataset, 1))

    def packing(self, dataset: str, number: int | str, step: str = "packed") -> str:
        return f"{self._folder}/{dataset}/{number}.{step}"

    def refresh(self) -> None:
        plan = self._plan
        for dataset in plan.datasets:
            runs = [run for run in plan.runs.values() if run.dataset == dataset]
            finished = {run.id for run in runs if is_finished(run.folder)}
            past = {self._numbers.setdefault(run_id, 1) for run_id in finished}
            packed = bool(read_manifest(plan.packed(dataset)))
            now = self._numbers.get(dataset, 1)
            now = self._numbers[dataset] = max(past) + 1 if now in past and not packed else now
            for run in runs:
                self._numbers |= {} if run.id in finished else {run.id: now}
                _keep(self.run(run.id), run.id in finished, str(run.folder))
            for number in {*past, now}:
                done = packed or number != now
                _keep(self.packing(dataset, number), done)
                _keep(self.packing(dataset, number, "downloaded"), done or plan.archive(dataset).exists())
        _keep(self.packing("cue_conflict", 1, "downloaded"), plan.archive("cue_conflict").exists())
        write_if_changed(self._numbers_file, json.dumps(self._numbers, sort_keys=True))
        if not OUTDATED.exists():
            OUTDATED.touch()


def _keep(receipt: str, done: bool, text: str = "") -> None:
    """Every receipt gets the same, early time. It only says that something is there."""
    if done:
        write_if_changed(Path(receipt), text)
        os.utime(receipt, (1, 1))
    else:
        Path(receipt).unlink(missing_ok=True)


def renew(signal: Path, output: Path) -> None:
    """Make an input count as changed since `output` was made. Small inputs go by their time and their content."""
    newer = max(time.time(), output.lstat().st_mtime + 1, signal.stat().st_mtime)
    signal.write_text(str(time.time_ns()))
    os.utime(signal, (newer, newer))


def remembered_checksum(path: Path) -> str:
    """Reads a large file only if it has been written or moved since the last time. A study has 70 GB of weights."""
    facts = path.stat()
    if facts.st_size < REMEMBERED_FROM_BYTES:
        return checksum(path)
    memory = STATE / "checksums" / short_hash([str(path), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns])
    if not memory.exists():
        write_text(memory, checksum(path))
    return memory.read_text()
