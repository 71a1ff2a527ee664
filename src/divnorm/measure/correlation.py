"""Correlation of each block's filters, by their distance along the channels."""

from typing import Literal

import pandas as pd

from divnorm.analysis.correlation import filter_correlation
from divnorm.measure.checkpoint import Subject


def measure(checkpoint: Subject, *, kind: Literal["pearson", "cosine"]) -> pd.DataFrame:
    tables = [
        pd.DataFrame({"layer": layer, **filter_correlation(weights, kind=kind)._asdict()})
        for layer, weights in checkpoint.filters().items()
    ]
    return pd.concat(tables).rename(columns={"mean": "correlation"})
