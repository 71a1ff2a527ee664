import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


class Cluster:
    def __init__(self, first_process):
        self.prefix = ["nsenter", f"--target={first_process}", "--net", "--mount", "--uts", "--pid"]

    def __call__(self, *command, check=True):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True, check=check, timeout=60).stdout

    def jobs(self):
        """Every job so far, as Slurm describes it."""
        lines = self("scontrol", "show", "jobs", "--oneliner").splitlines()
        return [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines if "JobId" in line]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Slurm cannot be started: {reason}")


@pytest.fixture
def cluster():
    """A real Slurm in namespaces of its own. Ending their first process ends all that it started."""
    programs = "slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter", "pgrep"
    if missing := [name for name in programs if not shutil.which(name)]:
        unavailable(f"{', '.join(missing)} not installed")
    if os.geteuid():
        unavailable("it needs root")
    # A short path: a socket's may have only 107 characters.
    with tempfile.TemporaryDirectory(prefix="slurm") as state, Path(state, "log").open("w") as log:
        namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
        holder = subprocess.Popen(
            [*namespaces, "bash", Path(__file__).with_name("start.sh"), state], stdout=log, stderr=log
        )
        try:
            yield _when_ready(holder, Path(log.name))
        finally:
            holder.kill()
            holder.wait()
            time.sleep(1)


def _when_ready(holder, log):
    for _ in range(60):
        time.sleep(0.5)
        if holder.poll() is not None:
            break
        children = subprocess.run(["pgrep", "-P", str(holder.pid)], capture_output=True, text=True).stdout.split()
        # Until the configuration is in place, a client would read this machine's own.
        if children and log.with_name("munge.socket").exists():
            cluster = Cluster(children[0])
            if "idle" in cluster("sinfo", check=False):
                return cluster
    unavailable(log.read_text()[-2000:])
