"""A private copy of the project, in which the real Snakemake runs."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml
from helpers import ROOT

PARTS = ("Snakefile", "workflow", "config", "profiles", "envs", "src")
LOGS = ".snakemake/log/*.log"
TINY = {
    "extends": "laptop",
    "datasets": {"imagenet": None},
    "only_models": ["Batch", "DivisiveBatch"],
    "seeds": 1,
    "sources": {"cifar100": "my images"},
    "device": "cpu",
    "network": {"width": 0.05},
    "training": {"epochs": 3, "batch_size": 8, "precision": "float32"},
}


def pip(command, *arguments):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], check=True)


@dataclass
class Outcome:
    code: int
    stdout: str
    text: str  # all that the user saw
    log: str = ""  # Snakemake's log file, which has the details of each job. A dry run prints them instead.

    @property
    def jobs(self):
        """How often each rule ran, or would run, less mere targets. Figures count together, and so do tables."""
        details = self.log or self.text
        rules = re.findall(r"^ *(?:local)?rule (\w+):\n(?: +input: .*\n)? +output: ", details, re.MULTILINE)
        return Counter(re.sub(r"^fig\d.*", "figure", re.sub(r"^table\d", "table", rule)) for rule in rules)


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.prefix = []  # of every command
        self.code = self / "src"

    @classmethod
    def fresh(cls, folder):
        for part in PARTS:
            if (ROOT / part).is_dir():
                shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("local.yaml"))
            else:
                shutil.copy(ROOT / part, folder)
        (folder / "slurm").symlink_to((ROOT / "slurm").readlink())
        return cls(folder)

    @classmethod
    def installed(cls, parent, requirement=None):
        """An empty folder after `divnorm init`, with the package from `requirement`, or else from a fresh wheel."""
        if requirement is None:
            # By way of the source archive, as a release is built.
            subprocess.run(
                [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", parent], cwd=ROOT, check=True
            )
            pip("wheel", "--wheel-dir", parent, *parent.glob("*.tar.gz"))
            (requirement,) = parent.glob("*.whl")
        project = cls(parent / "empty folder")
        project.folder.mkdir()
        project.code = parent / "site-packages"
        pip("install", "--target", project.code, requirement)
        project.divnorm("init")
        return project

    def __truediv__(self, path):
        return self.folder / path

    def write(self, name, /, **settings):
        (self / name).write_text(yaml.safe_dump(settings, sort_keys=False))

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))
        # Python's own cache goes by size and whole seconds.
        for cached in (self / name).parent.glob(f"__pycache__/{Path(name).stem}.*"):
            cached.unlink()

    def start(self, *arguments, study="tiny.yaml", module="snakemake", **options):
        command = [*self.prefix, sys.executable, "-m", module, *arguments, *(["--configfile", study] if study else [])]
        environment = {**os.environ, "PYTHONPATH": str(self.code), "TERM": "xterm", "PYTHONUTF8": "1"}
        return subprocess.Popen(command, cwd=self.folder, env=environment, text=True, **options)

    def divnorm(self, *arguments, fails=False):
        return self.snakemake(*arguments, study=None, module="divnorm", fails=fails)

    def snakemake(self, *arguments, fails=False, **options):
        earlier = set(self.folder.glob(LOGS))
        process = self.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(timeout=1800)
        log = "".join(file.read_text() for file in sorted(set(self.folder.glob(LOGS)) - earlier))
        outcome = Outcome(process.returncode, stdout, stdout + stderr, log)
        assert (outcome.code != 0) == fails, outcome.text
        assert "Traceback" not in outcome.text, outcome.text
        return outcome

    def run_files(self):
        """The content and time of every file that training made."""
        return {
            path.relative_to(self.folder): (path.read_bytes(), path.stat().st_mtime_ns)
            for path in self.folder.glob("results/runs/*/*/seed*/[!.]*.*")
        }
