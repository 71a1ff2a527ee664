"""From a job's inputs to the stored files that they stand for."""

import re
from collections.abc import Iterable
from pathlib import Path

from divnorm.results.record import FINISHED, MEASUREMENTS

STATE = Path(".snakemake", "divnorm")


def sources_of(inputs: Iterable[str]) -> list[Path]:
    sources = []
    for path in map(Path, inputs):
        if path.suffix == ".trained":
            sources.append(Path(path.read_text(), FINISHED) if path.exists() else path)
        elif path.parent.name == MEASUREMENTS and re.fullmatch(r"seed\d+", path.parents[1].name):
            sources += [path.parents[1] / FINISHED, path.with_suffix(".csv"), path.with_suffix(".json")]
        elif path.name == "receipt.json":  # in the first release's rules
            sources.append(path.with_name(FINISHED))
        elif not path.is_relative_to(STATE):
            sources.append(path)
    return list(dict.fromkeys(sources))
