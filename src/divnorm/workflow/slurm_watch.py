"""What one start of the workflow remembers of its Slurm jobs: which of them wait, and on which nodes they failed.

It lies in a folder that is deleted at the end. `submit` adds a file for each job. Only `status` writes the `Watch`.
"""

import json
import os
import re
import shutil
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.workflow.slurm_queue import Entry, NoAnswer, cancel, look_up

LOGS = Path(".snakemake/slurm_logs")
PATIENCE_SECONDS = 600  # with an error of squeue that is no outage
AVOID_SECONDS = 3600
REFUSAL = "refusal.txt"  # why sbatch takes no job just now
_WATCHED, _WATCH = "DIVNORM_WATCHED_JOBS", "watch.json"
_CURRENT_SECONDS = 600  # a folder that has not been written for longer was left by a workflow that was killed


class Failure(NamedTuple):
    work: str  # the same for all attempts of one of Snakemake's jobs
    time: float
    node: str = ""  # if the node may be at fault
    error: str | None = None  # if more time or memory cannot help
    is_final: bool = False


@dataclass
class Watch:
    unread: dict[str, Any] = field(default_factory=dict)  # what squeue last said of each job
    waiting: dict[str, str] = field(default_factory=dict)  # each job's reason
    since: dict[str, float] = field(default_factory=dict)  # when each trouble that is still there began
    said: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)  # all that have had a job
    failures: list[Failure] = field(default_factory=list)

    @classmethod
    def read(cls, place: Path | None = None) -> "Watch":
        file = (place or folder()) / _WATCH
        watch = cls(**json.loads(file.read_text())) if file.exists() else cls()
        watch.failures = [Failure(*fields) for fields in watch.failures]
        return watch

    def write(self) -> None:
        write_text(folder() / _WATCH, json.dumps(asdict(self)))

    def entry(self, job: str) -> Entry | None:
        """None if Slurm does not answer. The first job of a poll asks for all."""
        if job not in self.unread:
            jobs = {job, *watched_jobs()}
            self.unread = dict.fromkeys(jobs) | self._ask(jobs)
        fields = self.unread.pop(job)
        return fields and Entry(*fields)

    def _ask(self, jobs: set[str]) -> dict[str, Entry]:
        try:
            entries = look_up(jobs)
        except NoAnswer as error:
            self.say_once("squeue", f"Slurm does not answer ({error}). Waiting for it.")
            self.waiting |= dict.fromkeys(jobs, "Slurm does not answer")
            if self.has_lasted("squeue", not error.is_outage, PATIENCE_SECONDS):
                shutil.rmtree(folder())  # so that the jobs are not cancelled
                raise UserError(
                    f"squeue keeps failing: {error}\nRunning jobs go on. When squeue works, start the workflow again."
                ) from error
            return {}
        self.since.pop("squeue", None)
        self.said = [topic for topic in self.said if topic != "squeue"]  # the next outage is news
        self.nodes = sorted({*self.nodes, *(entry.node for entry in entries.values() if entry.node)})
        return entries

    def has_lasted(self, trouble: str, is_there: bool, seconds: float) -> bool:
        if not is_there:
            self.since.pop(trouble, None)
        return is_there and time.time() - self.since.setdefault(trouble, time.time()) >= seconds

    def say_once(self, topic: str, message: str) -> None:
        if topic not in self.said:
            self.said.append(topic)
            print(message, file=sys.stderr)

    def failures_of(self, work: str) -> list[Failure]:
        return [failure for failure in self.failures if failure.work == work]

    def has_shown_before(self, work: str, error: str) -> bool:
        """Words with digits are not compared, since addresses and the names of nodes and temporary files differ."""

        def gist(text: str) -> list[str]:
            return [word for word in text.split() if not re.search(r"\d", word)]

        return any(each.error is not None and gist(each.error) == gist(error) for each in self.failures_of(work))

    def avoided_nodes(self) -> list[str]:
        """Where a job has lately failed, unless the job was at fault.

        At most half of the nodes that have had a job: when jobs fail on most nodes, the cause is a shared one.
        """
        at_fault = {failure.work for failure in self.failures if failure.is_final}
        latest_first = dict.fromkeys(
            failure.node
            for failure in reversed(self.failures)
            if failure.node and failure.work not in at_fault and time.time() - failure.time < AVOID_SECONDS
        )
        return list(latest_first)[: max(1, len(self.nodes) // 2)]


@contextmanager
def watching() -> Iterator[None]:
    """Around the process that submits jobs. When it stops, the jobs that have not ended are cancelled."""
    os.environ[_WATCHED] = str((LOGS / f".watched-{uuid.uuid4().hex}").absolute())
    try:
        yield
    finally:
        cancel(watched_jobs())
        shutil.rmtree(folder(), ignore_errors=True)


def folder() -> Path:
    return Path(os.environ.get(_WATCHED, LOGS / ".watched"))


def watched_jobs() -> list[str]:
    return [file.name for file in folder().glob("[0-9]*")]


def news() -> list[str]:
    """For `divnorm status`: what the workflows in this folder are waiting for, and which nodes they avoid."""
    lines = []
    for place in sorted(LOGS.glob(".watched*")):
        with suppress(OSError):  # the workflow may end meanwhile
            if time.time() - place.stat().st_mtime > _CURRENT_SECONDS:
                continue
            watch, by_reason = Watch.read(place), defaultdict(list)
            for job, reason in watch.waiting.items():
                by_reason[reason].append(job)
            for reason, jobs in by_reason.items():
                others = f" and {len(jobs) - 1} more wait" if jobs[1:] else " waits"
                lines.append(f"Slurm job {jobs[0]}{others}: {reason}.")
            lines += [f"New jobs avoid the node {node}, since a job failed there." for node in watch.avoided_nodes()]
            lines.append((place / REFUSAL).read_text())
    return lines
