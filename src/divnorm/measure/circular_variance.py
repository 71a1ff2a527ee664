"""Circular variance of each first-layer filter, in each colour channel."""

import pandas as pd

from divnorm.analysis.filters import ORIENTATIONS, circular_variance, orientation_bins
from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.tables import COLOURS, tidy


def measure(checkpoint: MeasuredNetwork) -> pd.DataFrame:
    filters = checkpoint.first_filters()
    empty = set(range(ORIENTATIONS)) - set(orientation_bins(*filters.shape[-2:]).flat)
    table = tidy(circular_variance(filters), "circular_variance", filter=range(len(filters)), channel=COLOURS)
    return table.assign(empty_bins=len(empty))
