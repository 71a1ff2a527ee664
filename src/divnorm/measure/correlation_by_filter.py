"""Each filter's mean correlation with the others of its block, in three bands of distance along the channels."""

from typing import Literal

import numpy as np
import pandas as pd

from divnorm.analysis.filters import correlation_matrix
from divnorm.measure.network import MeasuredNetwork

NEAR = 3  # channels. "middle" goes on to half the block's channels, and "far" is the rest.


def measure(checkpoint: MeasuredNetwork, *, kind: Literal["pearson", "cosine"]) -> pd.DataFrame:
    tables = []
    for block, weights in checkpoint.filters().items():
        usable, matrix = correlation_matrix(weights, kind)
        distance = np.abs(usable[:, None] - usable)
        edges = (0, NEAR, max(NEAR, len(weights) // 2), len(weights))
        for band, low, high in zip(("near", "middle", "far"), edges, edges[1:], strict=False):
            inside = (low < distance) & (distance <= high)
            pairs = inside.sum(axis=1)
            mean = (matrix * inside).sum(axis=1) / np.where(pairs, pairs, np.nan)
            tables.append(
                pd.DataFrame({"layer": block, "filter": usable, "band": band, "correlation": mean, "pairs": pairs})
            )
    return pd.concat(tables)
