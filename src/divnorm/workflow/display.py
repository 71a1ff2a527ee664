"""What a user sees while jobs run: a line for each job, and the news from the jobs' logs.

The lines are the same at a terminal and in a file. Only training's bar, which the job draws itself, needs a terminal.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from divnorm.locks import WAITING
from divnorm.results.measurement import epoch_of
from divnorm.results.plan import Plan
from divnorm.workflow.frozen import STATE
from divnorm.workflow.groups import companions_of
from divnorm.workflow.internals import Output, StartedJob
from divnorm.workflow.job_news import SLOW_PATH, FollowedLog

SILENT_SECONDS = 30  # then a job on this machine is said to be running
POLL_SECONDS, POLL_SECONDS_ON_A_CLUSTER = 0.5, 5


@dataclass
class _Running:
    job: StartedJob
    name: str
    logs: dict[Path, str]  # each with the name that its lines get
    is_announced: bool
    began: float = field(default_factory=time.monotonic)


class Display:
    """Snakemake's threads tell it what happens, and a thread of its own follows the logs."""

    def __init__(self, plan: Plan, output: Output) -> None:
        self._plan, self._output = plan, output
        self._running: dict[int, _Running] = {}
        self._failed: dict[int, _Running] = {}
        self._logs: dict[Path, FollowedLog] = {}
        self._slow_paths: set[str] = set()
        self._done, self._total, self._began = 0, 0, time.monotonic()
        self._lock, self._has_ended = threading.RLock(), threading.Event()

    def begin(self, jobs: int, log: str | None, *, runs_here: bool) -> None:
        self._total = jobs
        self._tell(f"Jobs to run: {jobs}." + (f" Snakemake's full log is {os.path.relpath(log)}." if log else ""))
        seconds = POLL_SECONDS if runs_here else POLL_SECONDS_ON_A_CLUSTER
        threading.Thread(target=self._follow, args=(seconds,), daemon=True).start()

    def start(self, job: StartedJob) -> None:
        runs, name = self._plan.runs, self._name(job)
        is_training = job.wildcards.get("run") in runs and any(path.endswith(".trained") for path in job.outputs)
        if is_training:
            together = job.wildcards["run"], *companions_of(job.wildcards["run"])
            logs = {self._plan.training_log(run): runs[run].label for run in together}
        else:
            logs = dict.fromkeys(map(Path, job.logs), name)
        with self._lock:
            self._running[job.number] = _Running(job, name, logs, is_announced=not job.is_local)
            self._logs |= {file: FollowedLog(file, of_training=is_training) for file in logs if file not in self._logs}

    def submit(self, numbers: list[int], cluster_job: str) -> None:
        with self._lock:
            if names := [self._running[number].name for number in numbers if number in self._running]:
                more = f", and {len(names) - 1} more" if names[1:] else ""
                self._tell(f"{_now()} submitted as job {cluster_job}: {names[0]}{more}")

    def finish(self, number: int) -> None:
        with self._lock:
            self.catch_up()
            self._failed.pop(number, None)
            self._done += 1
            self._total = max(self._total, self._done)  # a user's checkpoint adds jobs
            if ended := self._running.pop(number, None):
                made = [path for path in ended.job.outputs if not Path(path).is_relative_to(STATE)]
                what = f"{ended.name}: {made[0]}" if made else ended.name
                self._tell(f"{_now()} [{self._done}/{self._total}] {what} ({_since(ended.began)})")

    def fail(self, number: int) -> None:
        with self._lock:
            self.catch_up()
            if number in self._running:
                self._failed[number] = self._running.pop(number)

    def end(self) -> None:
        """The failed jobs are named again, since the others went on."""
        with self._lock:
            self.catch_up()
            self._has_ended.set()
            for each in self._failed.values():
                self._tell(f"Failed: {each.name}.{_where_its_log_is(each)}")
            report = self._plan.outputs / "report.html"
            is_new = report.exists() and time.time() - report.stat().st_mtime <= time.monotonic() - self._began
            self._tell(
                f"Jobs done: {self._done} of {self._total}, in {_since(self._began)}. "
                f"The results are in {self._plan.outputs}/." + (f" Start with {report}." if is_new else "")
            )

    def close(self) -> None:
        self._has_ended.set()

    def catch_up(self) -> None:
        """Shows the news of the running jobs, and clears the line for whatever comes next."""
        with self._lock:
            self._show_news()
            if self._output is not Output.QUIET:
                _print("")

    def _follow(self, seconds: float) -> None:
        while not self._has_ended.wait(seconds):
            with self._lock:
                self._show_news()
                for each in self._running.values():
                    if not each.is_announced and time.monotonic() - each.began >= SILENT_SECONDS:
                        each.is_announced = True
                        self._tell(f"{_now()} still running: {each.name}.{_where_its_log_is(each)}")

    def _show_news(self) -> None:
        for each in self._running.values():
            for file, name in each.logs.items():
                for message in self._logs[file].news():
                    if message in self._slow_paths:  # every job would say the same
                        continue
                    if message.startswith(SLOW_PATH):
                        self._slow_paths.add(message)
                    if self._output is not Output.QUIET or message.startswith(WAITING):
                        each.is_announced = True
                        _print(f"{_now()} {name}: {message}\n")

    def _name(self, job: StartedJob) -> str:
        """Without the hashes."""
        if run := self._plan.runs.get(job.wildcards.get("run", "")):
            epoch = epoch_of(Path(job.outputs[0])) if "key" in job.wildcards else None
            return f"{job.rule} {run.label}" + ("" if epoch is None else f", epoch {epoch}")
        told = (value for name, value in job.wildcards.items() if name not in ("packing", "site"))
        return job.message or " ".join([job.rule, *told])

    def _tell(self, line: str) -> None:
        """What Snakemake's own output says as well."""
        if self._output is Output.BRIEF:
            _print(f"{line}\n")


def _print(text: str) -> None:
    """A terminal that has gone, or a full disk, must not end the workflow."""
    with suppress(OSError, ValueError):
        has_bars = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        sys.stderr.write(f"\r\x1b[K{text}" if has_bars else text)
        sys.stderr.flush()


def _where_its_log_is(job: _Running) -> str:
    return f" Its log is {next(iter(job.logs))}." if job.logs else ""


def _now() -> str:
    return time.strftime("%H:%M:%S")


def _since(began: float) -> str:
    seconds = round(time.monotonic() - began)
    return f"{seconds} s" if seconds < 120 else str(timedelta(seconds=seconds))
