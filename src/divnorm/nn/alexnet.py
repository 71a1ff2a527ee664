"""The paper's AlexNet."""

from collections import OrderedDict

from torch import Tensor, nn

from divnorm.nn.architecture import BLOCKS, HIDDEN_UNITS, POOLED_BLOCKS, Layout, scaled
from divnorm.nn.norms import Norms


class AlexNet(nn.Module):
    """Five blocks of convolution, ReLU, normalizations and pooling, then three linear layers.

    It takes standardised images. A trained model has the `mean` and `std` to standardise with (per channel,
    for pixels in [0, 1]) and the names of its `classes`.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    classes: tuple[str, ...]

    def __init__(self, layout: Layout, norms: Norms, *, num_classes: int, width: float, second_filter: int) -> None:
        super().__init__()
        inputs, size = 3, layout.image_size
        for block, full_width in zip(BLOCKS, layout.channels, strict=True):
            channels = scaled(full_width, width)
            kernel, stride, padding = _filter(layout, block, second_filter)
            size = (size + 2 * padding - kernel) // stride + 1
            layers = OrderedDict(conv=nn.Conv2d(inputs, channels, kernel, stride, padding), relu=nn.ReLU())
            layers.update(norms.layers(block, channels, size))
            if block in POOLED_BLOCKS:
                layers["pool"] = nn.MaxPool2d(3, stride=2)
                size = (size - 3) // 2 + 1
            self.add_module(f"block{block}", nn.Sequential(layers))
            inputs = channels

        hidden = scaled(HIDDEN_UNITS, width)
        self.readout = nn.Sequential(nn.AdaptiveAvgPool2d(6), nn.Flatten())
        self.hidden1 = _hidden(inputs * 6 * 6, hidden)
        self.hidden2 = _hidden(hidden, hidden)
        self.logits = nn.Linear(hidden, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        for stage in self.children():
            images = stage(images)
        return images


def _filter(layout: Layout, block: int, second_filter: int) -> tuple[int, int, int]:
    """Size, stride and padding."""
    if block == 1:
        return layout.first_filter, layout.first_stride, layout.first_padding
    kernel = second_filter if block == 2 else 3
    return kernel, 1, kernel // 2


def _hidden(inputs: int, units: int) -> nn.Sequential:
    return nn.Sequential(OrderedDict(dropout=nn.Dropout(0.5), linear=nn.Linear(inputs, units), relu=nn.ReLU()))
