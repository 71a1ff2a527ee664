"""The median of more numbers than fit in memory."""

import math

import torch
from torch import Tensor

# Floats that are not negative sort as their bits do. A bin is all that share their first 22, and is 0.012% wide.
_DROPPED_BITS = 10


class FineHistogram:
    """Of numbers that are not negative. Adding to it never makes the host wait for the device."""

    def __init__(self, device: torch.device) -> None:
        self._counts = torch.zeros(2 ** (31 - _DROPPED_BITS), dtype=torch.int64, device=device)
        self._above_one = torch.zeros((), dtype=torch.int64, device=device)

    def add(self, values: Tensor, counted: Tensor) -> None:
        """Of the `values`, those where `counted` is true."""
        bins = values.float().abs().view(torch.int32) >> _DROPPED_BITS
        self._counts.scatter_add_(0, bins.flatten().long(), counted.flatten().long())
        self._above_one += (counted & (values > 1)).sum()

    def is_finite(self) -> bool:
        infinity = 0x7F800000 >> _DROPPED_BITS
        return not self._counts[infinity:].any()

    def median(self) -> float:
        """NaN if nothing was counted."""
        running = self._counts.cpu().cumsum(0)
        if not (total := int(running[-1])):
            return math.nan
        bins = torch.searchsorted(running, torch.tensor([(total + 1) // 2, total // 2 + 1]))
        return float((bins.int() << _DROPPED_BITS).view(torch.float32).double().mean())

    def share_above_one(self) -> float:
        total = int(self._counts.sum())
        return int(self._above_one) / total if total else math.nan
