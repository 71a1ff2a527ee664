"""What a measurement is given. torch is imported only if it asks for the network or the images.

All that can change a number is here, where the hash of a measurement's code reaches it. Subclasses only load and check.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final

import numpy as np

from divnorm.analysis.layers import Operation, layer_outputs
from divnorm.errors import UserError
from divnorm.measure.steps import Steps
from divnorm.nn.architecture import BLOCKS
from divnorm.results.manifest import Split
from divnorm.results.record import InputSpec

if TYPE_CHECKING:
    import torch

    from divnorm.data.images import Images

# Every operation's output for a batch is held at once: in AlexNet, 10 MB an image at 224 pixels, and 3 MB at 32.
BATCH_SIZE = 32
IMAGES_FOR_STATISTICS = 512
PRECISION: Final = "float32"


class MeasuredNetwork(ABC):
    """A network with its images. A user's measurement may rely on `model`, `device`, `weights` and `batches`."""

    stimuli: Path | None
    steps: Steps
    epoch: int | None  # the kept epoch that is measured, or None for the last

    @property
    @abstractmethod
    def loaded(self) -> "torch.nn.Module":
        """In evaluation mode and float32, with its parameters frozen."""

    @property
    @abstractmethod
    def device(self) -> "torch.device": ...

    @property
    @abstractmethod
    def side(self) -> int:
        """Of the images that the network takes."""

    @property
    @abstractmethod
    def input_spec(self) -> InputSpec: ...

    @property
    @abstractmethod
    def validation_resize(self) -> str: ...

    @abstractmethod
    def weights(self, name: str) -> np.ndarray:
        """One entry of the model's state_dict, such as "block1.conv.weight"."""

    @abstractmethod
    def packed_folder(self, split: Split) -> Path: ...

    @property
    def is_stored_alexnet(self) -> bool:
        return False

    @property
    def knows_generated_classes(self) -> bool:
        return False

    @cached_property
    def model(self) -> "torch.nn.Module":
        """`loaded`, ready for images. Before training, batch norm has seen none, and would do nothing."""
        import torch

        model = self.loaded
        if self.epoch == 0:
            with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
                torch.manual_seed(0)  # of any dropout before a batch norm
                torch.optim.swa_utils.update_bn(self.batches("train", images=IMAGES_FOR_STATISTICS), model)
        return model

    def data(self, split: Split) -> "Images":
        from divnorm.data.images import Images

        folder = self.packed_folder(split)
        return Images(folder, split, self.device, resize=self.validation_resize, standard=self.input_spec)

    def batches(
        self, split: Split = "validation", *, images: int | None = None
    ) -> Iterator[tuple["torch.Tensor", "torch.Tensor"]]:
        """Standardised images, without augmentation, and their labels. The packed order is as good as random."""
        yield from self.data(split).standardised(BATCH_SIZE, images)

    @cached_property
    def operations(self) -> list[Operation]:
        import torch

        from divnorm.analysis.operations import operations_of

        return operations_of(self.loaded, torch.zeros(3, 3, self.side, self.side, device=self.device))

    @property
    def layer_outputs(self) -> list[Operation]:
        """Where each layer is measured: at the last of its ReLU and normalizations."""
        return layer_outputs(self.operations)

    def filters(self) -> dict[int, np.ndarray]:
        """By layer, those of its first convolution."""
        if self.is_stored_alexnet:  # its names are known, which spares these short jobs the import of torch
            return {block: self.weights(f"block{block}.conv.weight") for block in BLOCKS}
        paths = {step.layer: step.operation.partition("#")[0] for step in self.operations[::-1] if step.kind == "conv"}
        if not paths:
            raise UserError("This measurement is of filters, and the model calls no nn.Conv2d.")
        return {layer: self.weights(f"{path}.weight") for layer, path in sorted(paths.items())}

    def first_filters(self) -> np.ndarray:
        filters = next(iter(self.filters().values()))
        if filters.shape[1] != 3:
            raise UserError(f"The model's first convolution has {filters.shape[1]} input channels, not 3 colours.")
        return filters
