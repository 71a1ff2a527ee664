"""Radial Fourier power of each first-layer filter, in each colour channel."""

import pandas as pd

from divnorm.analysis.fourier import radial_power
from divnorm.measure.checkpoint import Subject
from divnorm.measure.tidy import COLOURS, tidy


def measure(checkpoint: Subject) -> pd.DataFrame:
    frequencies, power = radial_power(checkpoint.first_filters())
    return tidy(power, "power", filter=range(len(power)), channel=COLOURS, frequency=frequencies.astype(int))
