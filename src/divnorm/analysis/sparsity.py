"""The Gini index."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import Floats, finite


def gini(values: ArrayLike, *, signed: Literal["abs", "shift"] = "abs") -> Floats:
    """G = Σ_i Σ_j |a_i − a_j| / (2n Σ a) over the last axis: 0 if all are equal, 1 − 1/n if one has everything.

    The index needs a ≥ 0. Where there are negative values, `abs` takes magnitudes and `shift` subtracts the
    minimum. All zeros give 0.

    >>> gini([[1, 1, 1, 1], [0, 0, 0, 5]])
    array([0.  , 0.75])
    """
    if signed not in ("abs", "shift"):
        raise ValueError(f"signed must be 'abs' or 'shift', not {signed!r}")
    a = finite(values, "values", axes=1)
    a = np.abs(a) if signed == "abs" else a - a.min(axis=-1, keepdims=True).clip(max=0)
    a.sort(axis=-1)
    n, total = a.shape[-1], a.sum(axis=-1)
    # The i-th smallest value is larger in i − 1 pairs and smaller in n − i.
    spread = a @ (2.0 * np.arange(1, n + 1) - n - 1)
    index: Floats = np.maximum(spread, 0) / (n * np.where(total > 0, total, 1))
    return index
