"""The quantities behind claims F: the filters."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from divnorm.claims.claim import Quantity, SeedResults
from divnorm.nn.architecture import BLOCKS

BANDS = ("near", "middle", "far")


def power(*rings: int) -> Quantity:
    """Their share of all the power, which does not depend on the scale of the weights."""

    def of(run: SeedResults) -> np.ndarray:
        table = run.measured("radial_power")
        inside, total = (
            run.bootstrap.mean(rows.groupby("filter").power.sum())
            for rows in (table[table.frequency.isin(rings)], table)
        )
        share: np.ndarray = inside / total
        return share

    return Quantity("spectra", "filters", of)


def _of_circular_variance(statistic: Callable[[np.ndarray], float], run: SeedResults) -> np.ndarray:
    """A filter's three colours are drawn together."""
    by_filter = run.measured("circular_variance").pivot(index="filter", columns="channel", values="circular_variance")
    return run.bootstrap.of(lambda values: statistic(values[~np.isnan(values)]), by_filter)


def _correlation(blocks: tuple[int, ...], bands: tuple[str, ...], run: SeedResults) -> np.ndarray:
    """(resamples, blocks x bands)."""
    table, columns = run.measured("correlation_by_filter"), []
    for block in blocks:
        values = table[table.layer == block].pivot(index="filter", columns="band", values="correlation")
        means = run.bootstrap.mean(values.reindex(columns=bands))
        # Each pair counts for both of its filters, so a filter has twice the weight that the resampling sees.
        columns.append(means[0] + 2 * (means - means[0]))
    return np.hstack(columns)


MEDIAN_VARIANCE = Quantity("spectra", "filters", partial(_of_circular_variance, np.median))
SKEW_OF_VARIANCE = Quantity("spectra", "filters", partial(_of_circular_variance, scipy.stats.skew))
NEIGHBOURS = Quantity("correlation", "filters", partial(_correlation, BLOCKS[:4], BANDS[:1]))
ALL_DISTANCES = Quantity("correlation", "filters", partial(_correlation, BLOCKS, BANDS))
