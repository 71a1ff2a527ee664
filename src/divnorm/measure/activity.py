"""The distribution, over each layer's units, of the probability of being active."""

import numpy as np
import pandas as pd

from divnorm.analysis.activity import ActivityCount
from divnorm.measure.network import MeasuredNetwork
from divnorm.tracing.activations import record_activations

BINS = 25


def measure(checkpoint: MeasuredNetwork, *, images: int | None) -> pd.DataFrame:
    last = {step.layer: step.operation for step in checkpoint.layer_outputs}
    counts = {name: ActivityCount() for name in last.values()}
    batches = (batch for batch, _ in checkpoint.batches(images=images))
    for outputs in record_activations(checkpoint.model, batches, operations=list(counts)):
        for name, count in counts.items():
            count.add(outputs.pop(name).cpu().numpy())
    return pd.concat(_histogram(layer, name, counts[name]) for layer, name in last.items())


def _histogram(layer: int, operation: str, count: ActivityCount) -> pd.DataFrame:
    # In whole numbers, so that a probability on a bin's edge cannot be rounded into the one below.
    bins = np.minimum(count.active.ravel() * BINS // count.images, BINS - 1)
    units = np.bincount(bins, minlength=BINS)
    return pd.DataFrame(
        {
            "layer": layer,
            "operation": operation,
            "low": np.arange(BINS) / BINS,
            "high": np.arange(1, BINS + 1) / BINS,
            "units": units,
            "share": units / units.sum(),
            "layer_mean": count.active.mean() / count.images,
            "images": count.images,
        }
    )
