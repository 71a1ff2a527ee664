import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from helpers import ROOT

PROGRAMS = "slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter", "pgrep", "setpriv"
OLD_BASH = ROOT / ".venv/old-bash/bin/bash"  # .ci/run installs it


class Cluster:
    def __init__(self, first_process, state):
        self.state = state
        self._enter = ["nsenter", f"--target={first_process}", "--net", "--mount", "--uts", "--pid"]
        self._environment = ["env", f"SLURM_CONF={state}/slurm.conf", f"PATH={state}/bin:{os.environ['PATH']}"]

    def __call__(self, *command, check=True):
        command = [*self.within(self.state), *command]
        return subprocess.run(command, capture_output=True, text=True, check=check, timeout=60).stdout

    def within(self, folder):
        """The prefix of a command that is to run on the login node."""
        return [*self._enter, f"--wdns={folder}", *self._environment]

    def jobs(self):
        """Every job so far, as Slurm describes it."""
        lines = self("scontrol", "--all", "show", "jobs", "--oneliner").splitlines()
        return [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines if "JobId" in line]

    def job(self, number):
        return next(each for each in self.jobs() if each["JobId"] == number)

    def is_idle(self):
        return self("sinfo", "--Node", "--noheader", "--partition=cpus", "--format=%T", check=False) == "idle\n" * 3

    @staticmethod
    def wait_for(what, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            time.sleep(0.5)
        return result


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Slurm cannot be started: {reason}")


@contextmanager
def private_cluster(*, accounting=False, cpus=4):
    """A real Slurm in namespaces of its own. Ending their first process ends all that it started."""
    needed = *PROGRAMS, *(("slurmdbd", "mariadbd") if accounting else ())
    if missing := [name for name in needed if not shutil.which(name)]:
        unavailable(f"{', '.join(missing)} not installed")
    if os.geteuid():
        unavailable("it needs root")
    with ExitStack() as stack:
        # A short path: a socket's may have only 107 characters.
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        log = stack.enter_context((state / "log").open("w"))
        namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
        script = [Path(__file__).with_name("start.sh"), state, "slurmdbd" if accounting else "none"]
        holder = subprocess.Popen([*namespaces, "env", f"CPUS={cpus}", "bash", *script], stdout=log, stderr=log)
        stack.callback(_end, holder)
        yield _when_ready(holder, state)


@pytest.fixture
def start_cluster():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(private_cluster(**options))


@pytest.fixture(scope="session")
def shared_cluster():
    with private_cluster(accounting=True, cpus=8) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """With accounting, for tests that leave it as they found it."""
    yield shared_cluster
    shared_cluster("scancel", "--user=root")
    shared_cluster.wait_for("idle nodes", shared_cluster.is_idle)


@pytest.fixture
def login(cluster, tmp_path, monkeypatch):
    """Gives this process Slurm's commands, which greet the user and note each call."""
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "squeue", "scancel"):
        real = shlex.join([*map(str, cluster.within(tmp_path)), name])
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho Welcome!\necho {name} >>calls\nexec {real} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("DIVNORM_WATCHED_JOBS", str(tmp_path / ".snakemake/slurm_logs/.watched-test"))
    return cluster


@pytest.fixture
def old_bash():
    """That of RHEL 8. Outside CI, this machine's will do."""
    assert OLD_BASH.exists() or not os.environ.get("CI")
    return OLD_BASH if OLD_BASH.exists() else shutil.which("bash")


def _end(holder):
    holder.kill()
    holder.wait()
    time.sleep(1)


def _when_ready(holder, state):
    for _ in range(600):
        time.sleep(0.5)
        if holder.poll() is not None:
            break
        if (state / "started").exists():
            cluster = Cluster(int(subprocess.check_output(["pgrep", "-P", str(holder.pid)])), state)
            if cluster.is_idle():
                return cluster
    unavailable((state / "log").read_text()[-2000:])
