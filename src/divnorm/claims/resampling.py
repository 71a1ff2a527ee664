"""A seeded bootstrap within one run. Every result has the real value in row 0, and then one row for each resample."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1000


@dataclass
class Bootstrap:
    resamples: int = RESAMPLES
    sizes: list[int] = field(default_factory=list)  # of the samples that it was given
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def of(self, statistic: Callable[[np.ndarray], ArrayLike], units: ArrayLike) -> np.ndarray:
        """The first axis is resampled, in the same way for all arrays of its length: so models are paired."""
        values = np.asarray(units, float)
        return np.array([statistic(values.repeat(times, axis=0)) for times in self._draws(len(values))])

    def mean(self, units: ArrayLike) -> np.ndarray:
        """Over the units that have a value."""
        values = np.asarray(units, float)
        known, draws = ~np.isnan(values), self._draws(len(values))
        chunks = np.split(draws, range(100, len(draws), 100))
        with np.errstate(invalid="ignore"):
            return np.concatenate([each @ np.where(known, values, 0) / (each @ known.astype(float)) for each in chunks])

    def _draws(self, size: int) -> np.ndarray:
        self.sizes.append(size)
        return _times_drawn(size, self.resamples)

    def normal(self, mean: ArrayLike, error: ArrayLike, size: int) -> np.ndarray:
        """For a mean of which only the standard error was stored. Unpaired, which errs on the wide side."""
        self.sizes.append(size)
        noise = self._rng.standard_normal((self.resamples, *np.shape(mean)))
        return np.concatenate([[np.asarray(mean)], np.asarray(mean) + np.asarray(error) * noise])


@cache
def _times_drawn(size: int, resamples: int) -> np.ndarray:
    rng, times = np.random.default_rng(size), np.ones((1 + resamples, size), np.uint8)
    for row in times[1:]:
        row[:] = np.bincount(rng.integers(size, size=size), minlength=size)
    return times
