"""The two commands that Snakemake's cluster-generic executor needs for Slurm: `submit SCRIPT` and `status ID`.

They need no accounting. `status` runs for each job at each poll, so this module imports nothing slow.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from divnorm.errors import UserError
from divnorm.workflow.slurm_queue import GONE, OUTAGES, Entry, NoAnswer, cancel, look_up

LOGS = Path(".snakemake/slurm_logs")
MAX_MINUTES = "DIVNORM_MAX_MINUTES"
PATIENCE_SECONDS = 600  # with an error of squeue that is no outage
_WATCHED, _FINAL = "DIVNORM_WATCHED_JOBS", "DIVNORM_FINAL_ERROR"
# Refusals that pass. Reporting them would use up a job's retries within seconds.
_PASSING = (
    *OUTAGES,
    "QOSMaxSubmitJobPerUserLimit",
    "AssocMaxSubmitJobLimit",
    "AssocGrpSubmitJobsLimit",
    "QOSGrpSubmitJobsLimit",
    "MaxSubmitJobsPerAccount",
)
# The resources have the names that they have in Snakemake's Slurm plugin.
_OPTIONS = {
    "slurm_account": "account",
    "slurm_partition": "partition",
    "clusters": "clusters",
    "qos": "qos",
    "constraint": "constraint",
    "gres": "gres",
    "runtime": "time",
    "mem_mb": "mem",
    "mem_mb_per_cpu": "mem-per-cpu",
}
# Slurm warns this shell alone, which tells all the job's processes and waits for them.
# The file that marks success outlasts Slurm's memory of the job.
# Compiled kernels are cached on the node, for this job alone: jobs that share a cache can break it.
_BATCH = """#!/usr/bin/env bash
succeeded={logs}/$SLURM_JOB_ID.done
export {final}={logs}/$SLURM_JOB_ID.final
caches=$(mktemp -d "${{SLURM_TMPDIR:-${{TMPDIR:-/tmp}}}}/divnorm-caches.XXXXXX") || exit
trap 'rm -rf "$caches"' EXIT
export TRITON_CACHE_DIR=${{TRITON_CACHE_DIR:-$caches/triton}} NUMBA_CACHE_DIR=${{NUMBA_CACHE_DIR:-$caches/numba}}
trap 'trap "" TERM; kill -TERM -$$' TERM
(
trap : TERM
trap 'test $? = 0 && touch "$succeeded"' EXIT
{commands}
) &
until wait; do :; done
test -e "$succeeded"
"""


def sbatch_options(threads: int, resources: Mapping[str, Any]) -> list[str]:
    """Of two options with one name, sbatch takes the later."""
    options = ["--nodes=1", "--ntasks=1", f"--cpus-per-task={resources.get('cpus_per_task', threads)}", "--requeue"]
    options += [f"--{option}={resources[name]}" for name, option in _OPTIONS.items() if resources.get(name)]
    options += [word for name in ("slurm_options", "slurm_extra") for word in shlex.split(resources.get(name, ""))]
    line = f" {' '.join(options)}"
    if " --mem-per-" in line:  # sbatch refuses both
        options = [option for option in options if not option.startswith("--mem=")]
    if resources.get("gpu") and not any(f" {start}" in line for start in ("--gres=gpu", "--gres gpu", "--gpus", "-G")):
        model = resources.get("gpu_model")
        options.append(f"--gpus={f'{model}:' if model else ''}{resources['gpu']}")
    if seconds := resources.get("warning_seconds"):
        options.append(f"--signal=B:TERM@{seconds}")
    return options


@contextmanager
def watching() -> Iterator[None]:
    """Around the process that submits jobs. When it stops, those that have not ended are cancelled.

    Each such job has a file, which holds what squeue last said of it until `status` has read that.
    """
    os.environ[_WATCHED] = str((LOGS / f".watched-{uuid.uuid4().hex}").absolute())
    try:
        yield
    finally:
        cancel(_watched_jobs())
        shutil.rmtree(_watched(), ignore_errors=True)


def submit(commands: str, options: Sequence[str]) -> str:
    """Returns the job's id, followed by `;CLUSTER` if one was named."""
    LOGS.mkdir(parents=True, exist_ok=True)
    script = _BATCH.format(logs=shlex.quote(str(LOGS.absolute())), final=_FINAL, commands=commands)
    command = ["sbatch", "--parsable", "--export=ALL", f"--output={LOGS}/%j.log", "--open-mode=append", *options]
    while (done := subprocess.run(command, input=script, capture_output=True, text=True)).returncode:
        if not any(refusal in done.stderr for refusal in _PASSING):
            raise UserError(f"Slurm refused `sbatch {shlex.join(options)}`: {done.stderr.strip()}")
        print(f"{done.stderr.strip()}\nTrying again in 30 seconds.", file=sys.stderr)
        time.sleep(30)
    job = [line for line in done.stdout.splitlines() if line.partition(";")[0].isdigit()][-1]  # sites add greetings
    for mark in (".done", ".final"):  # ids come round again
        log_of(job).with_suffix(mark).unlink(missing_ok=True)
    _watch(job)
    return job


def submit_or_adopt(jobscript: str) -> str:
    """Snakemake's job, unless an earlier start of Snakemake left the same one in the queue."""
    commands = Path(jobscript).read_text()
    job = json.loads(commands.partition("# properties = ")[2].partition("\n")[0])
    name = " ".join([job.get("rule") or job["groupid"], *job.get("wildcards", {}).values()])
    work = json.dumps([name, sorted(job["output"] or [job["jobid"]])])  # a long list of outputs is left out
    last_submitted = LOGS / ".submitted" / hashlib.sha256(work.encode()).hexdigest()[:16]
    if last_submitted.exists() and (last := last_submitted.read_text()):
        final = log_of(last).with_suffix(".final")
        if not re.search(r" --attempt 1\b", commands):
            if final.exists():
                raise UserError(f"Job {last} is not tried again, since more time or memory cannot help.")
        elif _is_still_queued(last, name):
            print(f"Job {last}, from an earlier start, is still in the queue. Waiting for it.", file=sys.stderr)
            _watch(last)
            return last
        last_submitted.unlink()
    resources = job["resources"]
    if job["type"] == "group" and "runtime" in resources and MAX_MINUTES in os.environ:  # the sum of its members'
        resources["runtime"] = min(resources["runtime"], int(os.environ[MAX_MINUTES]))
    submitted = submit(commands, [f"--job-name={name}", *sbatch_options(job["threads"], resources)])
    last_submitted.parent.mkdir(exist_ok=True)
    last_submitted.write_text(submitted)
    return submitted


def _is_still_queued(job: str, name: str) -> bool:
    """The name tells it from a later job with the same id. Without an answer, a copy is safe: runs have locks."""
    with suppress(NoAnswer):
        entry = look_up([job])[job]
        return entry.name == name and not entry.has_ended
    return False


def status(job: str) -> str:
    """`running`, `success` or `failed`. A job that can never start is cancelled, and has failed."""
    entry, log = _latest_entry(job), log_of(job)
    if not entry or not (entry.has_ended or entry.is_over_a_limit or entry.is_held_by_slurm):
        return "running"
    if not entry.has_ended:
        cancel([job])
    (_watched() / job).unlink(missing_ok=True)
    if entry.state == "COMPLETED" or (entry.state == GONE and log.with_suffix(".done").exists()):
        return "success"
    final = log.with_suffix(".final")
    if entry.is_over_a_limit:
        final.touch()
        message = (
            f"it can never start in the partition {entry.partitions} ({entry.reason}), and was cancelled. In "
            "config/local.yaml, fit `threads` and the settings under `slurm`, such as max_minutes, to the site."
        )
    elif entry.is_held_by_slurm:
        message = f"Slurm held it ({entry.reason}), so it was cancelled."
    else:
        message = f"{entry.state}. Its log is {log}. {final.read_text() if final.exists() else ''}".strip()
    print(f"Slurm job {job}: {message}", file=sys.stderr)
    return "failed"


def _latest_entry(job: str) -> Entry | None:
    """None if Slurm does not answer. The first job of a poll asks for all."""
    file = _watched() / job
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    if not file.read_text():
        _ask_about_all()
    fields = json.loads(file.read_text())
    file.write_text("")
    return fields and Entry(*fields)


def _ask_about_all() -> None:
    jobs, failing_since = _watched_jobs(), _watched() / ".failing"
    try:
        entries = look_up(jobs)
        failing_since.unlink(missing_ok=True)
    except NoAnswer as error:
        entries = {}
        if any(outage in str(error) for outage in OUTAGES):
            failing_since.unlink(missing_ok=True)
        elif not failing_since.exists():
            failing_since.write_text(str(time.time()))
        elif time.time() - float(failing_since.read_text()) > PATIENCE_SECONDS:
            shutil.rmtree(_watched())  # so that the jobs are not cancelled
            raise UserError(
                f"squeue keeps failing: {error}\nRunning jobs go on. When squeue works, start the workflow again."
            ) from error
        print(f"Slurm does not answer ({error}). Asking again later.", file=sys.stderr)
    for job in jobs:
        (_watched() / job).write_text(json.dumps(entries.get(job)))


def _watch(job: str) -> None:
    _watched().mkdir(parents=True, exist_ok=True)
    fresh = _watched() / f".{job}"  # a poll may be under way
    fresh.write_text(json.dumps(Entry("PENDING")))
    fresh.replace(_watched() / job)


def _watched() -> Path:
    return Path(os.environ.get(_WATCHED, LOGS / ".watched"))


def _watched_jobs() -> list[str]:
    return [file.name for file in _watched().glob("[0-9]*")]


def log_of(job: str) -> Path:
    return LOGS / f"{job.partition(';')[0]}.log"


# Inside a job


def forbid_retries(cause: str) -> None:
    """On a full disk the file stays empty, and still counts."""
    if _FINAL in os.environ:
        with suppress(OSError):
            Path(os.environ[_FINAL]).write_text(cause)


def requeue_if_warned() -> None:
    """Goes back into the queue, so that a long run uses up none of Snakemake's retries.

    A job that got the signal and is still running was warned. One that was cancelled must stay so.
    """
    job = os.environ.get("SLURM_JOB_ID")
    # Not in a user's own allocation, where Snakemake itself may be running.
    if not job or _FINAL not in os.environ:
        return
    with suppress(OSError, subprocess.SubprocessError, NoAnswer):
        if look_up([job])[job].state == "RUNNING":
            subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
            time.sleep(60)  # until Slurm ends this process; exiting first would report a failure


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches this process too, and needs no traceback
    try:
        print({"submit": submit_or_adopt, "status": status}[sys.argv[1]](sys.argv[2]))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
