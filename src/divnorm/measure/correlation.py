"""Correlation of each block's filters, by their distance along the channels."""

from typing import Literal

import pandas as pd

from divnorm.analysis.correlation import filter_correlation
from divnorm.measure.checkpoint import Checkpoint
from divnorm.nn.architecture import BLOCKS


def measure(checkpoint: Checkpoint, *, kind: Literal["pearson", "cosine"]) -> pd.DataFrame:
    tables = [
        pd.DataFrame(
            {
                "layer": block,
                **filter_correlation(checkpoint.weights(f"block{block}.conv.weight"), kind=kind)._asdict(),
            }
        )
        for block in BLOCKS
    ]
    return pd.concat(tables).rename(columns={"mean": "correlation"})
