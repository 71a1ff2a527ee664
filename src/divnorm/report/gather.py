"""One measurement of all of a study's runs, in one file."""

from pathlib import Path

from divnorm.files import write_text
from divnorm.report.results import Results


def write(results: Results, stem: Path) -> None:
    (name,) = results.request.measurements
    write_text(stem.with_suffix(".csv"), results.labelled(results.measured(name)).to_csv(index=False))
