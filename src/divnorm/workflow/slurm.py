"""The two commands that Snakemake's cluster-generic executor needs for Slurm: `submit SCRIPT` and `status ID`.

They need no accounting. `status` runs for each job at each poll, so this module imports nothing slow.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from divnorm.errors import UserError

LOGS = Path(".snakemake/slurm_logs")
GONE = "GONE FROM THE QUEUE"
_FAILED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT", GONE}
# Refusals that pass. Reporting them would use up a job's retries within seconds.
_PASSING = "Unable to contact slurm controller", "Socket timed out", "QOSMaxSubmitJobPerUserLimit"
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
_BATCH = """#!/usr/bin/env bash
succeeded={logs}/$SLURM_JOB_ID.done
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


def submit(commands: str, options: Sequence[str]) -> str:
    """Returns the job's id, followed by `;CLUSTER` if one was named."""
    LOGS.mkdir(parents=True, exist_ok=True)
    script = _BATCH.format(logs=shlex.quote(str(LOGS.absolute())), commands=commands)
    command = ["sbatch", "--parsable", "--export=ALL", f"--output={LOGS}/%j.log", "--open-mode=append", *options]
    while (done := subprocess.run(command, input=script, capture_output=True, text=True)).returncode:
        if not any(refusal in done.stderr for refusal in _PASSING):
            raise UserError(f"Slurm refused `sbatch {shlex.join(options)}`: {done.stderr.strip()}")
        print(f"{done.stderr.strip()}\nTrying again in 30 seconds.", file=sys.stderr)
        time.sleep(30)
    job = [line for line in done.stdout.splitlines() if line.partition(";")[0].isdigit()][-1]  # sites add greetings
    log_of(job).with_suffix(".done").unlink(missing_ok=True)  # ids come round again
    return job


def state(job: str) -> str | None:
    """What Slurm calls it. None if Slurm does not answer, which says nothing about the job."""
    number, _, cluster = job.partition(";")
    command = ["squeue", "--noheader", "--all", "--states=all", "--format=%T", f"--jobs={number}"]
    command += [f"--clusters={cluster}"] if cluster else []
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=unfiltered)
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        return GONE if "Invalid job id" in done.stderr else None
    return next((line.strip() for line in done.stdout.splitlines() if not line.startswith("CLUSTER:")), GONE)


def status(job: str) -> str:
    """`running`, `success` or `failed`."""
    found = state(job)
    if found == "COMPLETED" or (found == GONE and log_of(job).with_suffix(".done").exists()):
        return "success"
    if found in _FAILED:
        print(f"Slurm job {job}: {found}. Its log is {log_of(job)}.", file=sys.stderr)
        return "failed"
    if found is None:
        print(f"Slurm does not answer about job {job}. Asking again later.", file=sys.stderr)
    return "running"


def requeue_if_warned() -> None:
    """Goes back into the queue, so that a long run uses up none of Snakemake's retries.

    A job that got the signal and is still running was warned. One that was cancelled must stay so.
    """
    job = os.environ.get("SLURM_JOB_ID")
    # Not in a user's own allocation, where Snakemake itself may be running.
    if not job or not os.environ.get("DIVNORM_ON_CLUSTER"):
        return
    with suppress(OSError, subprocess.SubprocessError):
        if state(job) == "RUNNING":
            subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
            time.sleep(60)  # until Slurm ends this process; exiting first would report a failure


def log_of(job: str) -> Path:
    return LOGS / f"{job.partition(';')[0]}.log"


def _submit_snakemakes(jobscript: str) -> str:
    commands = Path(jobscript).read_text()
    job = json.loads(commands.partition("# properties = ")[2].partition("\n")[0])
    name = " ".join([job.get("rule", "group"), *job.get("wildcards", {}).values()])
    return submit(commands, [f"--job-name={name}", *sbatch_options(job["threads"], job["resources"])])


if __name__ == "__main__":
    try:
        print({"submit": _submit_snakemakes, "status": status}[sys.argv[1]](sys.argv[2]))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
