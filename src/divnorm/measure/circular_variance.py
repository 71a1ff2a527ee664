"""Circular variance of each first-layer filter, in each colour channel."""

import pandas as pd

from divnorm.analysis.orientation import BINS, circular_variance, orientation_bins
from divnorm.measure.checkpoint import Subject
from divnorm.measure.tidy import COLOURS, tidy


def measure(checkpoint: Subject) -> pd.DataFrame:
    filters = checkpoint.first_filters()
    empty = set(range(BINS)) - set(orientation_bins(*filters.shape[-2:]).flat)
    table = tidy(circular_variance(filters), "circular_variance", filter=range(len(filters)), channel=COLOURS)
    return table.assign(empty_bins=len(empty))
