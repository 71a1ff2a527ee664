"""How often units are active."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from divnorm.analysis.arrays import Floats, is_tensor, real


class ActivityCount:
    """For each unit, the number of images so far on which it was above zero."""

    def __init__(self) -> None:
        self.images = 0
        self.active: NDArray[np.int64] = np.zeros((), np.int64)

    def add(self, batch: ArrayLike) -> None:
        values = real(batch, "each batch")
        if values.ndim < 2 or (self.images and values.shape[1:] != self.active.shape):
            raise ValueError(f"each batch must have the shape (images, the same units), not {values.shape}")
        if not np.isfinite(values).all():
            raise ValueError("activations contain NaN or infinity")
        self.active = self.active + np.count_nonzero(values > 0, axis=0)
        self.images += len(values)


def activation_probability(batches: Iterable[ArrayLike]) -> Floats:
    """For each unit, the share of images on which it is above zero. Each batch is (images, ...).

    >>> activation_probability([[[1, 0], [2, -1]], [[3, 1], [1, 0]]])
    array([1.  , 0.25])
    """
    if isinstance(batches, np.ndarray) or is_tensor(batches):
        array = real(cast(ArrayLike, batches), "batches")
        if array.ndim > 2:
            raise ValueError(
                f"an array of shape {array.shape} could be one batch or a stack of batches: "
                "pass [array] for one batch, or list(array) for a stack"
            )
        batches = [array]
    count = ActivityCount()
    for batch in batches:
        count.add(batch)
    if not count.images:
        raise ValueError("there are no images")
    return count.active / count.images
