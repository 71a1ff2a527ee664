"""Writes envs/lock.txt and envs/divnorm.yaml from the versions that are installed. Run it once they pass the tests."""

import tomllib
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
# A later Python may have no builds of these versions, and takes whatever pyproject.toml allows.
PYTHONS = 'python_version < "3.15"'
# These follow torch's build, so that one for an older driver can bring its own.
OF_THE_BUILD = "nvidia-", "cuda-"
HEADING = "# The versions that passed the tests. `make lock` writes this file.\n"
ENVIRONMENT = """channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
"""


def pins(requirements: Iterable[str]) -> list[str]:
    """Of these, and of all that they need."""
    waiting, seen, versions = list(map(Requirement, requirements)), set(), {}
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if name.startswith(OF_THE_BUILD):
            continue
        installed = distribution(name)
        versions[name] = Version(installed.version).public
        if not wanted.specifier.contains(installed.version, prereleases=True):
            raise SystemExit(f"{name} {installed.version} is installed, which does not meet {wanted}.")
        for extra in ("", *wanted.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                needed = map(Requirement, installed.requires or ())
                waiting += [each for each in needed if not each.marker or each.marker.evaluate({"extra": extra})]
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    optional = [each for extra in project["optional-dependencies"].values() for each in extra]
    everything = "".join(f"{pin} ; {PYTHONS}\n" for pin in pins([*project["dependencies"], *optional]))
    # Snakemake copies an environment's file elsewhere, from where it could not refer to the lock.
    for_jobs = "".join(f"      - {pin}\n" for pin in pins(project["dependencies"]))
    (ROOT / "envs/lock.txt").write_text(HEADING + everything)
    (ROOT / "envs/divnorm.yaml").write_text(HEADING + ENVIRONMENT + for_jobs)
