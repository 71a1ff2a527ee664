"""A network's outputs on a fixed input. They show an edit of any layer, which the weights alone cannot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

IMAGES, CLASSES = 2, 16
# Of the largest output. Other hardware and the layer's other paths differ by far less.
TOLERANCE = 1e-3


@torch.no_grad()
def probe(model: nn.Module, side: int) -> list[float]:
    """In evaluation mode and float32. It leaves the model and the random generators as they were."""
    device, training = next(model.parameters()).device, model.training
    # RandomState, since NumPy promises never to change its numbers.
    images = torch.from_numpy(np.random.RandomState(0).standard_normal((IMAGES, 3, side, side)))
    backends: tuple[Any, Any] = torch.backends.cuda.matmul, torch.backends.cudnn
    allowed = [backend.allow_tf32 for backend in backends]
    try:
        for backend in backends:
            backend.allow_tf32 = False
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(0)
            outputs = model.eval()(images.to(device, torch.float32, memory_format=torch.channels_last))
    finally:
        model.train(training)
        for backend, allow in zip(backends, allowed, strict=True):
            backend.allow_tf32 = allow
    return list(outputs[:, :CLASSES].nan_to_num().flatten().tolist())


def agree(recorded: Sequence[float], found: Sequence[float]) -> bool:
    return bool(np.abs(np.subtract(recorded, found)).max() <= TOLERANCE * np.abs(recorded).max())
