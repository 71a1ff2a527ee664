"""Installing without a checkout. `make test-demo` runs the whole demo from a wheel."""

import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest
import yaml
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from project import Project

from divnorm.cli.init import lay_out
from divnorm.errors import UserError


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_lays_out_a_workflow_that_plans_the_demo(source, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    project = Project.installed(tmp_path, f"git+{ROOT.as_uri()}" if source == "git" else None)
    lay_out(tmp_path / "from the checkout")
    assert files(project.folder).keys() == files(tmp_path / "from the checkout").keys()
    assert (project / "slurm/config.yaml").exists() and (project / "envs/lock.txt").exists()
    assert (project.code / "divnorm/report/page.html").exists()
    outcome = project.snakemake("--cores", "2", "all_figures", "-n", "--config", "study=demo", study=None)
    assert (outcome.jobs["figure"], outcome.jobs["report"]) == (31, 1) and "Study: demo" in outcome.text


def test_a_checkout_in_which_the_workflow_has_run_can_still_be_built(tmp_path):
    project = Project.fresh(tmp_path)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    project.snakemake("table2", "-n", "--config", "study=demo", study=None)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist"], cwd=tmp_path, check=True)
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as archive:
        assert any(name.endswith("src/divnorm/nn/divisive.py") for name in archive.getnames())


def test_the_lock_and_the_conda_environment_pin_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lock = [line.partition(" ;")[0] for line in (ROOT / "envs/lock.txt").read_text().splitlines()[1:]]
    python, _, for_jobs = yaml.safe_load((ROOT / "envs/divnorm.yaml").read_text())["dependencies"]
    assert python.replace("=", ">=") == f"python{project['requires-python']}" and set(for_jobs["pip"]) < set(lock)
    for pins, needed in ((for_jobs["pip"], project["dependencies"]), (lock, project["optional-dependencies"]["dev"])):
        versions = dict(pin.split("==") for pin in pins)
        for each in map(Requirement, needed):
            pinned = versions.get(canonicalize_name(each.name))
            assert pinned and pinned in each.specifier, f"{each}: run `make lock`"


def test_init_can_be_repeated_and_overwrites_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    lay_out(tmp_path)
    lay_out(tmp_path)
    (tmp_path / "config/demo.yaml").write_text("seeds: 5")
    (tmp_path / "Snakefile").unlink()
    before = files(tmp_path)
    with pytest.raises(UserError, match=r"demo\.yaml exists"):
        lay_out(tmp_path)
    assert files(tmp_path) == before
