"""Shape bias on cue-conflict stimuli (Geirhos et al., ICLR 2019)."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import finite, plain


class ShapeBias(NamedTuple):
    shape: int
    texture: int
    other: int

    @property
    def bias(self) -> float:
        """shape / (shape + texture); NaN if neither was ever chosen."""
        return self.shape / (self.shape + self.texture) if self.shape + self.texture else math.nan


def shape_bias(response: Iterable[Hashable], shape: Iterable[Hashable], texture: Iterable[Hashable]) -> ShapeBias:
    """Count the responses that follow the shape, the texture or neither. Stimuli with no conflict are left out.

    >>> shape_bias(["cat", "dog", "car", "cat"], ["cat"] * 4, ["dog", "dog", "dog", "cat"])
    ShapeBias(shape=1, texture=1, other=1)
    """
    given = {"response": response, "shape": shape, "texture": texture}
    columns = [list(plain(column, name)) for name, column in given.items()]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"response, shape and texture differ in length: {[len(column) for column in columns]}")
    conflicts = [row for row in zip(*columns, strict=True) if row[1] != row[2]]
    by_shape, by_texture = (sum(bool(row[0] == row[cue]) for row in conflicts) for cue in (1, 2))
    return ShapeBias(by_shape, by_texture, len(conflicts) - by_shape - by_texture)


def decide(logits: ArrayLike, members: Mapping[str, Sequence[int]]) -> list[str]:
    """For each row of logits, the category whose classes have the largest mean probability."""
    scores = finite(logits, "logits", axes=2)
    # In logarithms: the softmax of a confident model would round every category to zero.
    means = [
        scipy.special.logsumexp(scores[:, list(classes)], axis=1) - np.log(len(classes)) for classes in members.values()
    ]
    names = list(members)
    return [names[best] for best in np.argmax(means, axis=0)]
