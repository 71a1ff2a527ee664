"""A network that takes pixels in [0, 1]."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Standardised(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, model: nn.Module, mean: Sequence[float], std: Sequence[float], outputs: list[int] | None = None
    ) -> None:
        """`outputs` are the logits to keep, if not all."""
        super().__init__()
        self.model, self.outputs = model, outputs
        device = next(model.parameters(), torch.empty(0)).device
        self.register_buffer("mean", torch.tensor(mean, device=device).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std, device=device).view(3, 1, 1))
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.model(((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        return logits[:, self.outputs] if self.outputs else logits
