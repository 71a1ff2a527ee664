"""Arrays as tidy tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

COLOURS = ("red", "green", "blue")


def tidy(values: np.ndarray, name: str, **axes: Iterable[Any]) -> pd.DataFrame:
    """One row for each element, with a column for each axis."""
    index = pd.MultiIndex.from_product([list(labels) for labels in axes.values()], names=list(axes))
    return pd.DataFrame({name: values.ravel()}, index).reset_index()
