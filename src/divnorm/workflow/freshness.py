"""How Snakemake learns what is stored and what is out of date, from small files in .snakemake/divnorm/.

Snakemake deletes outputs, so it is never told of a file that cannot be made again. Downloads, packed data sets, runs
and measurements stand in the graph as receipts. These are brought into line with the real files at every start, and
so finished work is finished to Snakemake too, wherever it was done.
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from divnorm.data.source_look import needs_comparing
from divnorm.files import atomic, checksum, short_hash, write_if_changed, write_text
from divnorm.results.manifest import read_manifest
from divnorm.results.measurement import todays_hash, weights_of, why_due
from divnorm.results.output import Reason
from divnorm.results.plan import Plan, Run
from divnorm.results.record import (
    FINISHED,
    HISTORY,
    MEASUREMENTS,
    PREDICTIONS,
    Record,
    check_file,
    check_not_orphaned,
    check_parent,
    is_finished,
    status_of,
    weights_name,
)
from divnorm.workflow.code_hash import Code
from divnorm.workflow.frozen import STATE

# A file for each Reason. A job whose stored result is out of date gets that file as an input, so Snakemake names it.
REASONS = STATE / "because"
SOURCES = STATE / "sources"  # what the `pack` job has found out about each
REMEMBERED_FROM_BYTES = 10**6


@cache
def sources_to_compare(plan: Plan) -> list[str]:
    """The data sets whose source may no longer hold the packed images. Their `pack` job runs again, to find out."""
    named = {name: source for name in plan.datasets if (source := plan.source(name))}
    return [name for name, source in named.items() if needs_comparing(source, plan.packed(name), SOURCES)]


def _is_packed(plan: Plan, dataset: str) -> bool:
    return bool(read_manifest(plan.packed(dataset))) and dataset not in sources_to_compare(plan)


class Receipts:
    """A data set can be packed or compared again. Snakemake would then repeat every job below `pack`, so each packing
    has a name, and a finished run stays below the one that it was trained from.

    `ancient` cannot do this: Snakemake overlooks all that is due below a job that runs, if the edge is ancient.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._folder = _receipts_of(plan.study.results_dir)
        self._packings_file = self._folder / "packings.json"
        # By run, the packing that it was trained from; by packed folder, the one at hand or to come.
        self._packings = json.loads(self._packings_file.read_bytes()) if self._packings_file.exists() else {}

    def run(self, run_id: str) -> str:
        return f"{self._folder}/{run_id}.trained"

    def fetched(self, run_id: str) -> str:
        return f"{self._folder}/{run_id}.fetched"

    def measurement(self, run_id: str, file: str) -> str:
        """A link to the file, so that any rule can read it."""
        return f"{self._folder}/{run_id}/{file}"

    def data(self, dataset: str, run: Run | None = None) -> str:
        return self.packing(dataset, self._packings.get(run.id if run else str(self._plan.packed(dataset)), "unknown"))

    def packing(self, dataset: str, name: str, step: str = "packed") -> str:
        return f"{self._folder}/{dataset}/{name}.{step}"

    def refresh(self) -> None:
        for dataset in self._plan.datasets:
            self._refresh_data_and_runs(dataset)
        for run in self._plan.runs.values():
            self._refresh_measurements(run)
        _write_or_remove(
            self.packing("cue_conflict", "once", "downloaded"), self._plan.archive("cue_conflict").exists()
        )
        write_if_changed(self._packings_file, json.dumps(self._packings, sort_keys=True))

    def _refresh_data_and_runs(self, dataset: str) -> None:
        plan, folder = self._plan, str(self._plan.packed(dataset))
        runs = [run for run in plan.runs.values() if run.dataset == dataset]
        finished = {run.id for run in runs if is_finished(run.folder)}
        packed = _is_packed(plan, dataset)
        # Named by its folder, so that a study with another one leaves this one's receipts alone.
        now = self._packings.get(folder, short_hash(folder))
        past = {self._packings.setdefault(run_id, now) for run_id in finished}
        # A receipt is not taken back, since a workflow that is running may need it.
        while not packed and (now in past or Path(self.packing(dataset, now)).exists()):
            now = short_hash(now)
        self._packings[folder] = now
        for run in runs:
            self._packings |= {} if run.id in finished else {run.id: now}
            _write_or_remove(self.run(run.id), run.id in finished, str(run.folder))
            if run.recipe.network.pretrained:
                _write_or_remove(self.fetched(run.id), run.id in finished)
        for name in {*past, now}:
            done = packed or name != now
            _write_or_remove(self.packing(dataset, name), done)
            _write_or_remove(self.packing(dataset, name, "downloaded"), done or plan.archive(dataset).exists())

    def _refresh_measurements(self, run: Run) -> None:
        links = Path(self.measurement(run.id, MEASUREMENTS))
        stored = {file.name: file for file in (run.folder / MEASUREMENTS).glob("[!.]*.csv")}
        for link in links.glob("*.csv"):
            if link.name not in stored:
                link.unlink(missing_ok=True)
        for name, file in stored.items():
            write_link(links / name, file)


def write_link(link: Path, file: Path) -> None:
    if not link.is_symlink() or link.readlink() != file.absolute():
        link.parent.mkdir(parents=True, exist_ok=True)
        fresh = link.with_suffix(f".{os.getpid()}")  # another start may be doing the same
        fresh.symlink_to(file.absolute())
        # Snakemake goes by the later of a link's own time and its file's.
        os.utime(fresh, (min(file.stat().st_mtime, time.time()),) * 2, follow_symlinks=False)
        fresh.replace(link)


def _write_or_remove(receipt: str, done: bool, text: str = "") -> None:
    """Every receipt gets the same, early time. It only says that something is there."""
    path = Path(receipt)
    if not done:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.stat().st_mtime != 1 or path.read_bytes() != text.encode():
        _write_dated(path, text, 1)


def _write_dated(path: Path, text: str, seconds: float) -> None:
    """As a new file, since only a file's owner may choose its time, and a colleague may own the old one."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
        os.utime(temporary, (seconds, seconds))


def _receipts_of(results_dir: Path) -> Path:
    return STATE / short_hash(str(results_dir))


def stored_files(inputs: Iterable[str], results_dir: Path) -> list[Path]:
    """From a job's inputs to the files that they stand for."""
    receipts, files = _receipts_of(results_dir), []
    for given in map(Path, inputs):
        path = results_dir / "runs" / given.relative_to(receipts) if given.is_relative_to(receipts) else given
        if path.suffix == ".trained":
            files.append(path.with_suffix("") / FINISHED)
        elif path.parent.name == MEASUREMENTS and re.fullmatch(r"seed\d+", path.parents[1].name):
            files += [path.parents[1] / FINISHED, path.with_suffix(".csv"), path.with_suffix(".json")]
        elif not given.is_relative_to(STATE):
            files.append(path)
    return list(dict.fromkeys(files))


def write_reasons() -> None:
    """Before jobs are planned, since Snakemake lists a folder only once."""
    for reason in Reason:
        if not (REASONS / reason).exists():
            write_text(REASONS / reason, "")


def input_that_forces_rerun(reason: Reason, output: Path) -> str:
    """It counts as changed since `output` was made. Small inputs go by their time and their content."""
    file = REASONS / reason
    newer = max(time.time(), output.lstat().st_mtime + 1, file.stat().st_mtime)
    _write_dated(file, str(time.time_ns()), newer)
    return str(file)


def is_forcing(path: str) -> bool:
    """Whether it is from `input_that_forces_rerun`. An `ancient` one is of a subclass of str."""
    return type(path) is str and Path(path).parent == REASONS


class StoredRuns:
    """Compares the stored runs and measurements with their sources while jobs are planned. It writes no result."""

    def __init__(self, plan: Plan) -> None:
        self._records: dict[str, Record | None] = {}
        self._edits_in_vain: set[str] = set()  # the functions that the terminal has named
        self._plan = plan

    @cached_property
    def is_packed(self) -> dict[str, bool]:
        """Whether the `pack` job has nothing left to do. Jobs on a cluster never ask, and so look at no source."""
        return {dataset: _is_packed(self._plan, dataset) for dataset in self._plan.datasets}

    @cached_property
    def _unpacked_sources(self) -> dict[str, str]:
        plan = self._plan
        return {
            dataset: short_hash(os.path.realpath(source))
            for dataset, packed in self.is_packed.items()
            if not packed and not plan.study.partial and (source := plan.source(dataset)) and source.exists()
        }

    def record(self, run: Run) -> Record | None:
        """None if the run is not finished. A run that is damaged stops the workflow."""
        if run.id not in self._records:
            check_not_orphaned(run.folder)
            record = self._records[run.id] = status_of(run.folder)[1]
            for name in (HISTORY, PREDICTIONS, weights_name()):
                if record and (name == HISTORY or (run.folder / name).exists()):
                    check_file(run.folder, record, name, remembered_checksum)
            if record and record.parent and run.parent:
                check_parent(run.folder, record.parent, run.parent.folder, remembered_checksum)
        return self._records[run.id]

    def why_due(self, run: Run, file: str, code: Code) -> Reason | None:
        """Why a measurement has to be made. None if it need not be."""
        if not (record := self.record(run)):
            return Reason.SOURCES
        reason = why_due(path := run.folder / file, record, code.function, code.hash, remembered_checksum)
        if not reason and not weights_of(path).exists() and path.stat().st_size:
            self._say_if_edited(path, record, code)
        return reason

    def _say_if_edited(self, file: Path, record: Record, code: Code) -> None:
        """Snakemake would only say that nothing is to be done, or draw the old numbers again."""
        measured_by = todays_hash(json.loads(file.with_suffix(".json").read_bytes())["code"], record)
        if measured_by != code.hash and code.function not in self._edits_in_vain:
            self._edits_in_vain.add(code.function)
            print(
                f"The code of {file.name.rpartition('-')[0]} has changed, but the edit cannot take effect for runs "
                f"whose weights are gone, such as {file.parents[1]}. Their stored numbers stay in use. To measure "
                f"them again, put their {weights_of(file).name} back.",
                file=sys.stderr,
                flush=True,
            )

    def may_be_of_other_images(self, run: Run) -> bool:
        """The study names a source that the run is not known to have seen. Only the `pack` job can tell."""
        if run.dataset in sources_to_compare(self._plan):
            return True
        source = self._unpacked_sources.get(run.dataset)
        return bool(source and (record := self.record(run)) and record.data.source != source)


def remembered_checksum(path: Path) -> str:
    """Reads a large file only if it has been written or moved since the last time. A study has 70 GB of weights."""
    facts = path.stat()
    if facts.st_size < REMEMBERED_FROM_BYTES:
        return checksum(path)
    memory = STATE / "checksums" / short_hash([str(path), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns])
    if not memory.exists():
        write_text(memory, checksum(path))
    return memory.read_text()
