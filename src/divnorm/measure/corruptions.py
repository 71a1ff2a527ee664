"""Accuracy under noise, blur, low contrast, overexposure and JPEG, at five levels each."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from divnorm.analysis.corruption_levels import LEVELS
from divnorm.analysis.corruptions import corrupt
from divnorm.data.images import Images
from divnorm.measure.accuracy import accuracies
from divnorm.measure.network import BATCH_SIZE, MeasuredNetwork


def measure(checkpoint: MeasuredNetwork, *, images: int, seed: int) -> pd.DataFrame:
    """No rows if the model does not know the data set's classes. If it knows more, it chooses among those."""
    data, device = checkpoint.data("validation"), checkpoint.device
    # Images are corrupted on the host, so that the noise is the same on every device.
    folder, resize = checkpoint.packed_folder("validation"), checkpoint.validation_resize
    on_host = Images(folder, "validation", torch.device("cpu"), resize=resize)
    conditions = {
        f"{corruption}, level {level}": (corruption, level, strength)
        for corruption, strengths in LEVELS[checkpoint.side].items()
        for level, strength in enumerate(strengths, start=1)
    }

    def sent(pixels: Tensor) -> Tensor:
        return pixels.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else pixels.to(device)

    def batches() -> Iterator[tuple[str, Tensor, Tensor]]:
        for number, indices in enumerate(data.in_order(BATCH_SIZE, images)):
            pixels, labels = on_host.plain(indices), data.labels(indices)
            batch_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
            yield "clean", sent(pixels), labels
            for name, (corruption, _, strength) in conditions.items():
                yield name, sent(corrupt(pixels, corruption, strength, batch_seed)), labels

    found = accuracies(checkpoint, data, batches())
    clean = found.pop("clean", 0) or math.nan
    rows = [(*conditions[name][:2], accuracy, accuracy / clean) for name, accuracy in found.items()]
    return pd.DataFrame(rows, columns=["corruption", "level", "accuracy", "relative"])
