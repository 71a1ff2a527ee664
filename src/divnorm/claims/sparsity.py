"""The quantities behind claims G: the Gini index and the probability of activation."""

import numpy as np
import pandas as pd

from divnorm.claims.claim import NotTested, Quantity, SeedResults

LAST_LAYER = 7


def _gini(run: SeedResults) -> tuple[pd.DataFrame, np.ndarray]:
    """The operations in order, and (resamples, operations)."""
    if run.settings("gini")["signed"] != "abs":
        raise NotTested("Verdicts take signed outputs by magnitude: analyses.gini.signed must be abs.")
    table = run.measured("gini")
    return table, run.bootstrap.normal(table.gini, table["sem"], int(table.images.min()))


def step(*kinds: str) -> Quantity:
    """The change across each normalization of these kinds."""

    def of(run: SeedResults) -> np.ndarray:
        table, values = _gini(run)
        steps = np.flatnonzero(table.kind.isin(kinds))
        return values[:, steps] - values[:, steps - 1]

    return Quantity("gini", "images", of)


def after_normalizations(*layers: int) -> Quantity:
    def of(run: SeedResults) -> np.ndarray:
        table, values = _gini(run)
        return values[:, [np.flatnonzero((table.layer == layer) & (table.kind != "pool"))[-1] for layer in layers]]

    return Quantity("gini", "images", of)


def _active(run: SeedResults) -> np.ndarray:
    bins = run.measured("activity").query(f"layer == {LAST_LAYER}")
    mean, units = bins.layer_mean.iloc[0], int(bins.units.sum())
    variance = (bins.share * ((bins.low + bins.high) / 2 - mean) ** 2).sum()
    return 100 * run.bootstrap.normal(mean, np.sqrt(variance / units), units)


LAST_GINI = after_normalizations(LAST_LAYER)
ACTIVE = Quantity("activity", "units", _active)
