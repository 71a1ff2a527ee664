"""One measurement of all of a study's runs, in one file."""

from pathlib import Path

import pandas as pd

from divnorm.files import write_text
from divnorm.results.reader import Results


def write(results: Results, stem: Path) -> None:
    write_text(
        stem.with_suffix(".csv"),
        results.labelled(results.measured(stem.name) if results.learned else pd.DataFrame()).to_csv(index=False),
    )
