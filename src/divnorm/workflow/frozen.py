"""The resolved settings that jobs read, so that files edited after the start do not affect them."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from divnorm.files import short_hash, write_if_changed
from divnorm.spec.load import BUILT_IN, is_archive
from divnorm.spec.study import Study

STATE = Path(".snakemake", "divnorm")
ON_CLUSTER = "DIVNORM_ON_CLUSTER"  # set under our Slurm profile, which jobs are not given
ARGUMENTS = "DIVNORM_STUDY_ARGUMENTS"  # for the commands that the report and messages show
_VARIABLE, _FORCED = "DIVNORM_FROZEN_STUDY", "DIVNORM_FORCED"


def freeze(study: Study, arguments: str = "") -> None:
    """For every process started from this one. `arguments` are those that chose the study."""
    settings = study.model_dump_json()
    path = (STATE / f"{study.name}-{short_hash(settings)}.json").absolute()
    write_if_changed(path, settings)
    os.environ[_VARIABLE] = str(path)
    os.environ[_FORCED] = ""
    os.environ[ARGUMENTS] = arguments


def frozen_study() -> Study:
    return Study.model_validate_json(Path(os.environ[_VARIABLE]).read_bytes())


def force(measurement: str) -> None:
    """Tell its jobs to measure even if what is stored is current."""
    if not is_forced(measurement):
        os.environ[_FORCED] += f" {measurement}"


def is_forced(measurement: str) -> bool:
    return measurement in os.environ.get(_FORCED, "").split()


def as_arguments(study: Study, files: Sequence[Path], overrides: Mapping[str, Any] | Sequence[str]) -> str:
    """What a shell must give Snakemake to get this study again."""
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={each if isinstance(each, str) else json.dumps(each)}" for key, each in overrides.items()]
    is_built_in = study.name in BUILT_IN and not is_archive(Path("config"))  # an archived study keeps its name
    named = files or not is_built_in or any(pair.startswith("study=") for pair in overrides)
    pairs = [*([] if named else [f"study={study.name}"]), *overrides]
    paths = [str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file) for file in files]
    return shlex.join([*(["--configfile", *paths] if paths else []), *(["--config", *pairs] if pairs else [])])


def arguments_with(setting: str) -> str:
    """Those that chose the study, and one more setting. A second --config would replace the first."""
    words = shlex.split(os.environ.get(ARGUMENTS, ""))
    place = words.index("--config") if "--config" in words else len(words)
    return shlex.join([*words[:place], "--config", setting, *words[place + 1 :]])


def package_alone() -> Path:
    """A folder for PYTHONPATH that holds divnorm, and none of the libraries that may be installed beside it."""
    package = Path(__file__).parents[1]
    folder = (STATE / f"path-{short_hash(str(package))}").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / package.name).symlink_to(package)
    return folder
