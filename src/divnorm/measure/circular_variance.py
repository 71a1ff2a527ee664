"""Circular variance of each first-layer filter, in each colour channel."""

import pandas as pd

from divnorm.analysis.orientation import BINS, circular_variance, orientation_bins
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.tidy import COLOURS, FIRST_FILTERS, tidy


def measure(checkpoint: Checkpoint) -> pd.DataFrame:
    filters = checkpoint.weights(FIRST_FILTERS)
    empty = set(range(BINS)) - set(orientation_bins(*filters.shape[-2:]).flat)
    table = tidy(circular_variance(filters), "circular_variance", filter=range(len(filters)), channel=COLOURS)
    return table.assign(empty_bins=len(empty))
