"""Radial Fourier power of each first-layer filter, in each colour channel."""

import pandas as pd

from divnorm.analysis.fourier import radial_power
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.tidy import COLOURS, FIRST_FILTERS, tidy


def measure(checkpoint: Checkpoint) -> pd.DataFrame:
    frequencies, power = radial_power(checkpoint.weights(FIRST_FILTERS))
    return tidy(power, "power", filter=range(len(power)), channel=COLOURS, frequency=frequencies.astype(int))
