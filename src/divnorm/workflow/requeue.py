"""Going back into Slurm's queue after a warning, so that a long run uses up none of Snakemake's retries."""

import os
import subprocess
import time
from contextlib import suppress

from divnorm.workflow.slurm import state


def requeue_if_warned() -> None:
    """A job that got the signal and is still running was warned. One that was cancelled must stay so."""
    job = os.environ.get("SLURM_JOB_ID")
    # Not in a user's own allocation, where Snakemake itself may be running.
    if not job or not os.environ.get("DIVNORM_ON_CLUSTER"):
        return
    with suppress(OSError, subprocess.SubprocessError):
        if state(job) == "RUNNING":
            subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
            time.sleep(60)  # until Slurm ends this process; exiting first would report a failure
