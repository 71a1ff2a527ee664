"""One measurement of all of a study's runs, in one file."""

from pathlib import Path

import pandas as pd

from divnorm.files import write_text
from divnorm.results.reader import Results


def write(results: Results, stem: Path) -> None:
    rows = results.measured(stem.name, as_text=True) if results.learned else pd.DataFrame()
    write_text(stem.with_suffix(".csv"), results.labelled(rows).to_csv(index=False))
