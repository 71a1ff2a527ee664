"""Radial Fourier power of each first-layer filter, in each colour channel."""

import pandas as pd

from divnorm.analysis.filters import radial_power
from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.tables import COLOURS, tidy


def measure(checkpoint: MeasuredNetwork) -> pd.DataFrame:
    frequencies, power = radial_power(checkpoint.first_filters())
    return tidy(power, "power", filter=range(len(power)), channel=COLOURS, frequency=frequencies.astype(int))
