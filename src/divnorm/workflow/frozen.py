"""The resolved settings that jobs read, so that files edited after the start do not affect them."""

import os
from pathlib import Path

from divnorm.config.study import Study
from divnorm.files import short_hash, write_if_changed

_VARIABLE = "DIVNORM_FROZEN_STUDY"


def freeze(study: Study) -> None:
    """For every process started from this one."""
    settings = study.model_dump_json()
    path = Path(".snakemake", "divnorm", f"{study.name}-{short_hash(settings)}.json").absolute()
    write_if_changed(path, settings)
    os.environ[_VARIABLE] = str(path)


def frozen_study() -> Study:
    return Study.model_validate_json(Path(os.environ[_VARIABLE]).read_bytes())
