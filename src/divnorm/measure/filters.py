"""The first filters of the first layer, so that they can be drawn without the weights file."""

import pandas as pd

from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.tables import COLOURS, tidy

KEPT = 25


def measure(checkpoint: MeasuredNetwork) -> pd.DataFrame:
    filters = checkpoint.first_filters()[:KEPT]
    count, _, rows, columns = filters.shape
    return tidy(filters, "weight", filter=range(count), channel=COLOURS, row=range(rows), column=range(columns))
