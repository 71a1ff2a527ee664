"""The first filters of the first layer, so that they can be drawn without the weights file."""

import pandas as pd

from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.tidy import COLOURS, FIRST_FILTERS, tidy

KEPT = 25


def measure(checkpoint: Checkpoint) -> pd.DataFrame:
    filters = checkpoint.weights(FIRST_FILTERS)[:KEPT]
    count, _, rows, columns = filters.shape
    return tidy(filters, "weight", filter=range(count), channel=COLOURS, row=range(rows), column=range(columns))
