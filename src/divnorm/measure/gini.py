"""The Gini index over each operation's units, averaged over the validation images."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from torch import Tensor

from divnorm.analysis.sparsity import gini
from divnorm.measure.network import MeasuredNetwork
from divnorm.tracing.activations import record_activations


def measure(checkpoint: MeasuredNetwork, *, signed: Literal["abs", "shift"], images: int | None) -> pd.DataFrame:
    table = pd.DataFrame(checkpoint.operations)
    names = table.operation.tolist()

    def moments(batch: Tensor) -> list[list[float]]:
        (outputs,) = record_activations(checkpoint.model, [batch], operations=names)
        values = np.array([gini(outputs.pop(name).flatten(1), signed=signed) for name in names])
        return [(values**power).sum(axis=1).tolist() for power in range(3)]

    sums = np.zeros((3, len(names)))
    for number, (batch, _) in enumerate(checkpoint.batches(images=images)):
        sums += checkpoint.steps.once(str(number), partial(moments, batch))
    count, total, squares = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = np.maximum(squares - total**2 / count, 0) / (count - 1)
    return table.assign(gini=total / count, sem=np.sqrt(variance / count), images=count.astype(int))
