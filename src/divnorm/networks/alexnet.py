"""The paper's AlexNet."""

from collections import OrderedDict

from torch import Tensor, nn

from divnorm.nn.architecture import BLOCKS, HIDDEN_UNITS, POOLED_BLOCKS, Layout, convolutions, scaled
from divnorm.nn.norms import NormFactory

READOUT_SIDE = 6


class AlexNet(nn.Module):
    """Five blocks of convolution, ReLU, normalizations and pooling, then three linear layers.

    It takes standardised images. A trained model has the `mean` and `std` to standardise with (per channel,
    for pixels in [0, 1]) and the names of its `classes`.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    classes: tuple[str, ...]

    def __init__(
        self, layout: Layout, norms: NormFactory, *, num_classes: int, width: float, second_filter: int
    ) -> None:
        super().__init__()
        blocks = convolutions(layout, width, second_filter)
        for block, shape in zip(BLOCKS, blocks, strict=True):
            conv = nn.Conv2d(shape.inputs, shape.channels, shape.kernel, shape.stride, shape.padding)
            layers = OrderedDict(conv=conv, relu=nn.ReLU())
            layers.update(norms.layers(block, shape.channels, shape.size))
            if block in POOLED_BLOCKS:
                layers["pool"] = nn.MaxPool2d(3, stride=2)
            self.add_module(f"block{block}", nn.Sequential(layers))

        hidden = scaled(HIDDEN_UNITS, width)
        self.readout: nn.Module = nn.Sequential(nn.AdaptiveAvgPool2d(READOUT_SIDE), nn.Flatten())
        self.hidden1 = _hidden(blocks[-1].channels * READOUT_SIDE**2, hidden)
        self.hidden2 = _hidden(hidden, hidden)
        self.logits = nn.Linear(hidden, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        for stage in self.children():
            images = stage(images)
        return images


def _hidden(inputs: int, units: int) -> nn.Sequential:
    return nn.Sequential(OrderedDict(dropout=nn.Dropout(0.5), linear=nn.Linear(inputs, units), relu=nn.ReLU()))
