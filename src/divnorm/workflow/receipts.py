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
    has a name, and a finished run stays below the one that it was trained from.

    `ancient` cannot do this: Snakemake overlooks all that is due below a job that runs, if the edge is ancient.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._folder = STATE / short_hash(str(plan.study.results_dir))
        self._packings_file = self._folder / "packings.json"
        # By run, the packing that it was trained from; by packed folder, the one at hand or to come.
        self._packings = json.loads(self._packings_file.read_bytes()) if self._packings_file.exists() else {}

    def run(self, run_id: str) -> str:
        return f"{self._folder}/{run_id}.trained"

    def fetched(self, run_id: str) -> str:
        return f"{self._folder}/{run_id}.fetched"

    def data(self, dataset: str, run: Run | None = None) -> str:
        return self.packing(dataset, self._packings.get(run.id if run else str(self._plan.packed(dataset)), "unknown"))

    def packing(self, dataset: str, name: str, step: str = "packed") -> str:
        return f"{self._folder}/{dataset}/{name}.{step}"

    def refresh(self) -> None:
        for dataset in self._plan.datasets:
            self._refresh(dataset)
        _keep(self.packing("cue_conflict", "once", "downloaded"), self._plan.archive("cue_conflict").exists())
        write_if_changed(self._packings_file, json.dumps(self._packings, sort_keys=True))

    def _refresh(self, dataset: str) -> None:
        plan, folder = self._plan, str(self._plan.packed(dataset))
        runs = [run for run in plan.runs.values() if run.dataset == dataset]
        finished = {run.id for run in runs if is_finished(run.folder)}
        packed = bool(read_manifest(plan.packed(dataset)))
        # Named by its folder, so that a study with another one leaves this one's receipts alone.
        now = self._packings.get(folder, short_hash(folder))
        past = {self._packings.setdefault(run_id, now) for run_id in finished}
        while now in past and not packed:
            now = short_hash(now)
        self._packings[folder] = now
        for run in runs:
            self._packings |= {} if run.id in finished else {run.id: now}
            _keep(self.run(run.id), run.id in finished, str(run.folder))
            if run.recipe.network.pretrained:
                _keep(self.fetched(run.id), run.id in finished)
        for name in {*past, now}:
            done = packed or name != now
            _keep(self.packing(dataset, name), done)
            _keep(self.packing(dataset, name, "downloaded"), done or plan.archive(dataset).exists())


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
