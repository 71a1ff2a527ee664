"""From one run's rows of `gratings` to whether its units saturate, sum sublinearly and are suppressed by a mask.

Slopes and ratios are limited to a range, so that no unit with a tiny response can decide a mean over units.
"""

import numpy as np
import pandas as pd

SLOPES, RATIOS = (-2.0, 4.0), (0.0, 2.0)
WEAK_UP_TO, STRONG_FROM = 1 / 16, 1 / 8


def by_contrast(gratings: pd.DataFrame) -> pd.DataFrame:
    """A row for each `layer`, `unit` and `contrast`.

    - `response`: `preferred`, as a share of the unit's largest.
    - `slope`: of log `preferred` on log contrast, since the `lower_contrast`. A response of zero or below counts as
      zero, so a rise from it has the highest slope and a fall to it the lowest. Between two such, there is none.
    - `summation`: `plaid` over `preferred` + `orthogonal`, where that sum and `preferred` are above zero.
    - `masking`: `plaid` over `preferred`, where that is above zero.
    """
    rows = gratings.dropna(subset="unit").sort_values(["layer", "unit", "contrast"])
    preferred, unit = rows.preferred.clip(lower=0), [rows.layer, rows.unit]
    lower_contrast, both = rows.contrast.groupby(unit).shift(), rows.preferred + rows.orthogonal
    with np.errstate(divide="ignore"):
        slope = np.log(preferred / preferred.groupby(unit).shift()) / np.log(rows.contrast / lower_contrast)
    return rows[["layer", "unit", "contrast"]].assign(
        lower_contrast=lower_contrast,
        response=preferred / preferred.groupby(unit).transform("max"),
        slope=slope.clip(*SLOPES),
        summation=(rows.plaid / both).where((preferred > 0) & (both > 0)).clip(*RATIOS),
        masking=(rows.plaid / preferred).where(preferred > 0).clip(*RATIOS),
    )


def by_unit(gratings: pd.DataFrame) -> pd.DataFrame:
    """For each unit, the means of `by_contrast` over the "weak" `contrasts`, and over the "strong" ones."""
    rows = by_contrast(gratings)
    weak, strong = rows[rows.contrast <= WEAK_UP_TO], rows[rows.contrast >= STRONG_FROM]
    strong = strong.assign(slope=strong.slope.where(strong.lower_contrast >= STRONG_FROM))
    both = pd.concat([weak.assign(contrasts="weak"), strong.assign(contrasts="strong")])
    return (
        both.groupby(["contrasts", "layer", "unit"], sort=False)[["slope", "summation", "masking"]].mean().reset_index()
    )
