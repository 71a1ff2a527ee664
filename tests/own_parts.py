"""Layers and networks as a user might write them."""

import torch
from torch import nn

from divnorm import DivisiveNorm


class Wrapped(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.inner, self.gain = DivisiveNorm(), nn.Parameter(torch.ones(()))
        self.inner.lam.requires_grad_(False)

    def forward(self, maps):
        return self.gain * self.inner(maps)


class Small(nn.Module):
    """With one ReLU for everything, `view`, and tied weights."""

    def __init__(self, num_classes):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1)
        self.relu, self.pool = nn.ReLU(inplace=True), nn.MaxPool2d(4)
        self.hidden, self.logits = nn.Linear(256, 16), nn.Linear(16, num_classes)
        self.head = self.logits

    def forward(self, images):
        maps = self.relu(self.second(self.pool(self.relu(self.first(images)))))
        return self.head(self.relu(self.hidden(maps.view(len(maps), -1))))


def sizes(checkpoint):
    return [{"block": block, "size": abs(checkpoint.weights(f"block{block}.conv.weight")).mean()} for block in (1, 2)]


def untrained():
    return Small(4)


class Meddler(nn.Linear):
    """Changes its input in place, and draws numbers even when it is scored."""

    def __init__(self, num_classes):
        super().__init__(3, num_classes)

    def forward(self, images):
        return super().forward(images.mul_(2).mean(dim=(2, 3))) + torch.randn(len(images), self.out_features)
