"""The two commands that Snakemake's cluster-generic executor needs for Slurm: `submit SCRIPT` and `status ID`.

They need no accounting. `status` runs for each job at each poll, so this module imports nothing slow.
"""

import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.workflow.slurm_options import as_resources, excluding, sbatch_options
from divnorm.workflow.slurm_queue import GONE, OUTAGES, USUAL_REASONS, Entry, NoAnswer, cancel, jobs_of, look_up
from divnorm.workflow.slurm_watch import LOGS, REFUSAL, Failure, Watch, folder

SETTINGS = "DIVNORM_SLURM_SETTINGS"  # the study's `slurm`, as JSON
LASTING_SECONDS = 120  # before a job is cancelled for the reason that it waits for
PAUSE_SECONDS = 30  # before sbatch is tried again
_FINAL = "DIVNORM_FINAL_ERROR"
# Refusals that pass. Reporting them would use up a job's retries within seconds.
_PASSING = (
    *OUTAGES,
    "Resource temporarily unavailable",  # the whole cluster's queue is full
    "Unable to create job record",
    "QOSMaxSubmitJobPerUserLimit",
    "AssocMaxSubmitJobLimit",
    "AssocGrpSubmitJobsLimit",
    "QOSGrpSubmitJobsLimit",
    "MaxSubmitJobsPerAccount",
)
_FIT = (
    "set `threads` and the settings under `slurm` in config/local.yaml, such as max_minutes, to what the cluster "
    "allows."
)
# Slurm warns this shell alone, which tells all the job's processes and waits for them.
# The file that marks success outlasts Slurm's memory of the job.
# Compiled kernels are cached on the node, for this job alone: jobs that share a cache can break it.
_BATCH = """#!/usr/bin/env bash
echo "This job starts on the node $SLURMD_NODENAME."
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


class Refused(UserError):
    """sbatch will not take this job."""


def submit_or_adopt(jobscript: str) -> str:
    """Snakemake's job, unless an earlier start of Snakemake left the same one in the queue."""
    commands = Path(jobscript).read_text()
    job = json.loads(commands.partition("# properties = ")[2].partition("\n")[0])
    name = " ".join([job.get("rule") or job["groupid"], *job.get("wildcards", {}).values()])
    outputs = sorted(job["output"] or [job["jobid"]])  # a long list of outputs is left out
    work = hashlib.sha256(json.dumps([name, outputs]).encode()).hexdigest()[:16]
    watch, last_submitted = Watch.read(), LOGS / ".submitted" / work
    last = last_submitted.read_text() if last_submitted.exists() else ""
    if any(failure.is_final for failure in watch.failures_of(work)):
        raise UserError(f"Job {last} is not tried again, since more time, more memory or another node cannot help.")
    if last and not watch.failures_of(work) and _is_still_queued(last, name):
        print(f"Job {last}, from an earlier start, is still in the queue. Waiting for it.", file=sys.stderr)
        write_text(folder() / last, work)
        return last
    resources, site = job["resources"], json.loads(os.environ.get(SETTINGS, "{}"))
    if job["type"] == "group" and "runtime" in resources and site:  # the sum of its members'
        resources["runtime"] = min(resources["runtime"], site["max_minutes"])
    options = [f"--job-name={name}", *sbatch_options(job["threads"], resources, site.get("omit", ()))]
    submitted = _submit_to_a_sound_node(commands, options, work, watch)
    write_text(last_submitted, submitted)
    return submitted


def _is_still_queued(job: str, name: str) -> bool:
    """The name tells it from a later job with the same id. Without an answer, a copy is safe: runs have locks."""
    with suppress(NoAnswer):
        entry = look_up([job])[job]
        return entry.name == name and not entry.has_ended
    return False


def _submit_to_a_sound_node(commands: str, options: list[str], work: str, watch: Watch) -> str:
    """Only Slurm knows which nodes suit a job. It refuses a job for which the exclusions leave no node."""
    failures = watch.failures_of(work)
    tried = frozenset(failure.node for failure in failures if failure.node)
    for nodes in filter(None, dict.fromkeys([tried.union(watch.avoided_nodes()), tried])):
        with suppress(Refused):
            return submit(commands, excluding(nodes, options), work)
    if tried and failures[-1].error is not None:
        raise UserError(
            f"The job failed on {', '.join(sorted(tried))}, and Slurm has no other node for it, so it is not tried "
            f"again. {failures[-1].error}"
        )
    return submit(commands, options, work)


def submit(commands: str, options: Sequence[str], work: str = "") -> str:
    """Returns the job's id, followed by `;CLUSTER` if one was named."""
    LOGS.mkdir(parents=True, exist_ok=True)
    script = folder() / f"job-{uuid.uuid4().hex}.sh"
    write_text(script, _BATCH.format(logs=shlex.quote(str(LOGS.absolute())), final=_FINAL, commands=commands))
    try:
        job = _sbatch(script, options)
        for note in (log_of(job).with_suffix(suffix) for suffix in (".done", ".final", ".locked")):
            if note.exists() and note.stat().st_mtime < script.stat().st_mtime:  # ids come round again
                note.unlink()
    finally:
        script.unlink(missing_ok=True)
        (folder() / REFUSAL).unlink(missing_ok=True)
    write_text(folder() / job, work)
    return job


def _sbatch(script: Path, options: Sequence[str]) -> str:
    """A busy controller can accept a job after sbatch has given up. The script's unique name finds such a job."""
    command = ["sbatch", "--parsable", "--export=ALL", f"--output={LOGS}/%j.log", "--open-mode=append", *options]
    said: set[str] = set()
    accepted: list[str] = []
    while not accepted:
        done = subprocess.run([*command, script], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if not done.returncode:  # sites add greetings
            accepted = [[line for line in done.stdout.splitlines() if line.partition(";")[0].isdigit()][-1]]
        elif refusal := next((refusal for refusal in _PASSING if refusal in done.stderr), None):
            message = f"Slurm accepts no jobs at the moment ({refusal}). Trying again every {PAUSE_SECONDS} seconds."
            write_text(folder() / REFUSAL, message)
            if refusal not in said:
                said.add(refusal)
                print(message, file=sys.stderr)
            time.sleep(PAUSE_SECONDS)
            accepted = _copies(script, options) if said.intersection(OUTAGES) else []
        else:
            raise Refused(f"Slurm refused `sbatch {shlex.join(options)}`: {done.stderr.strip()}")
    if said.intersection(OUTAGES):  # a copy may have been accepted only after we looked
        cancel(set(_copies(script, options)) - {accepted[0]})
    return accepted[0]


def _copies(script: Path, options: Sequence[str]) -> list[str]:
    """Waits out an outage. Any other failure of squeue is left for `status` to report."""
    while True:
        try:
            return jobs_of(script.name, as_resources(options).get("clusters", ""))
        except NoAnswer as error:
            if not error.is_outage:
                return []
        os.utime(folder())  # for `divnorm status`, the workflow is alive
        time.sleep(PAUSE_SECONDS)


def status(job: str) -> str:
    """`running`, `success` or `failed`. A job that can never start is cancelled, and has failed."""
    watch = Watch.read()
    entry = watch.entry(job)
    if not entry or _goes_on(job, entry, watch):
        result = "running"
    elif entry.state == "COMPLETED" or (entry.state == GONE and _note(job, ".done") is not None):
        result = "success"
    else:
        result = "failed"
        if not entry.has_ended:
            cancel([job])
        failure, message = _failure(job, entry, watch)
        watch.failures.append(failure)
        print(f"Slurm job {job}: {message}", file=sys.stderr)
    if result != "running":
        (folder() / job).unlink(missing_ok=True)
    watch.write()
    return result


def _goes_on(job: str, entry: Entry, watch: Watch) -> bool:
    """Notes what the job waits for, and says so if that is unusual."""
    is_stuck, reason, advice = entry.is_over_a_limit or entry.is_held_by_slurm, entry.waits_for, ""
    watch.waiting.pop(job, None)
    if watch.has_lasted(job, is_stuck, LASTING_SECONDS):
        return False
    if entry.has_ended:
        if not (lock := _note(job, ".locked")):
            return False
        from divnorm.locks import is_locked

        if not is_locked(Path(lock)):
            return False
        reason, advice = f"another process holds {lock}", "Meanwhile the job has given up its node."
    elif is_stuck:
        advice = f"If that lasts for {LASTING_SECONDS} seconds, the job is cancelled."
    elif re.search("Limit|Max|Grp", reason):
        advice = (
            "The wait will not end if your allocation is used up, or if this job alone exceeds the limit. In the "
            f"second case, {_FIT}"
        )
    if reason:
        watch.waiting[job] = reason
        if reason not in USUAL_REASONS:
            topic = reason.partition(", ")[0]  # a list of nodes may follow
            watch.say_once(topic, f"Slurm job {job} ({entry.name}) waits: {reason}. {advice}".strip())
    return True


def _failure(job: str, entry: Entry, watch: Watch) -> tuple[Failure, str]:
    """What to remember, and what to tell the user."""
    failure = Failure((folder() / job).read_text(), time.time())
    if entry.is_over_a_limit:
        message = f"it can never start in the partition {entry.partitions} ({entry.reason}), and was cancelled."
        return failure._replace(is_final=True), f"{message} Please {_FIT}"
    if entry.is_held_by_slurm:
        return failure, f"Slurm held it ({entry.reason}), so it was cancelled."
    if lock := _note(job, ".locked"):
        return failure, f"it was waiting for the lock {lock}, which is now free. A retry takes over."
    starts = [] if entry.node else re.findall(r"starts on the node (\S+)\.", _note(job, ".log") or "")
    node, error = entry.node or "".join(starts[-1:]), _note(job, ".final")
    sentences = [f"{entry.state}{node and f' on the node {node}'}.", f"Its log is {log_of(job)}.", error]
    is_final = error is not None and watch.has_shown_before(failure.work, error)
    suspect = node if entry.may_be_the_nodes_fault else ""
    if is_final:
        sentences.append("That error has now occurred twice, so the node is not at fault.")
    elif suspect and failure.work:
        sentences.append(f"Its retries and later jobs avoid {node}, if there are other nodes.")
    return failure._replace(node=suspect, error=error, is_final=is_final), " ".join(filter(None, sentences))


def log_of(job: str) -> Path:
    return LOGS / f"{job.partition(';')[0]}.log"


def _note(job: str, suffix: str) -> str | None:
    """What the job left beside its log."""
    file = log_of(job).with_suffix(suffix)
    return file.read_text(errors="replace") if file.exists() else None


# Inside a job


def note_lasting_error(cause: str) -> None:
    """More time or memory cannot help. On a full disk the file stays empty, and still counts."""
    if _FINAL in os.environ:
        with suppress(OSError):
            Path(os.environ[_FINAL]).write_text(cause)


def note_lock(lock: Path) -> None:
    """The job gave up waiting for this lock. `status` waits in its place, on the login node."""
    if _FINAL in os.environ:
        with suppress(OSError):
            Path(os.environ[_FINAL]).with_suffix(".locked").write_text(str(lock.absolute()))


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
