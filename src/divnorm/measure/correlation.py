"""Correlation of each block's filters, by their distance along the channels."""

from typing import Literal

import pandas as pd

from divnorm.analysis.filters import filter_correlation
from divnorm.measure.network import MeasuredNetwork


def measure(checkpoint: MeasuredNetwork, *, kind: Literal["pearson", "cosine"]) -> pd.DataFrame:
    tables = [
        pd.DataFrame({"layer": layer, **filter_correlation(weights, kind=kind)._asdict()})
        for layer, weights in checkpoint.filters().items()
    ]
    return pd.concat(tables).rename(columns={"mean": "correlation"})
