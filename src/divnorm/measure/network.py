"""What a measurement is given. torch is imported only if it asks for the network or the images.

All that can change a number is here, where the hash of a measurement's code reaches it. Subclasses only load and check.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final

import numpy as np

from divnorm.errors import UserError
from divnorm.measure.steps import Steps
from divnorm.nn.architecture import BLOCKS
from divnorm.results.input_spec import InputSpec
from divnorm.results.manifest import Split
from divnorm.tracing.layers import Operation, layer_outputs

if TYPE_CHECKING:
    import torch

    from divnorm.data.images import Images
    from divnorm.tracing.operations import Survey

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
        """Standardised images, without augmentation, and their labels. The packed order is as good as random.

        A label is the model's output for the image's class. Classes that it lacks are numbered after its last output.
        """
        import torch

        data, spec = self.data(split), self.input_spec
        lacking = [name for name in data.manifest.classes if name not in spec.classes]
        with_all = spec.model_copy(update={"classes": [*spec.classes, *lacking]})
        outputs = torch.tensor(with_all.outputs_for(data.manifest.classes), device=self.device)
        for batch, labels in data.standardised(BATCH_SIZE, images):
            yield batch, outputs[labels]

    def check_gives_logits(self) -> None:
        """For the measurements whose numbers a final softmax or sigmoid would change."""
        import torch

        grey = torch.zeros(1, 3, self.side, self.side, device=self.device)
        with torch.no_grad():
            outputs = self.model(torch.cat([grey, grey + 1]))
        if not isinstance(outputs, torch.Tensor) or outputs.dim() != 2:
            raise UserError(
                "This measurement needs logits. Have the model return one tensor of shape (images, classes). If it "
                "returns several outputs, name that tensor `logits`."
            )
        add_up_to_one = bool((outputs.sum(dim=1) - 1).abs().max() < 1e-4)
        if outputs.min() >= 0 and outputs.max() <= 1 and (add_up_to_one or self._survey.ends_in_sigmoid):
            raise UserError(
                "This measurement needs logits, and the model returns probabilities. "
                "Leave out its final softmax or sigmoid."
            )

    @cached_property
    def _survey(self) -> "Survey":
        import torch

        from divnorm.tracing.operations import survey

        return survey(self.loaded, torch.zeros(3, 3, self.side, self.side, device=self.device))

    @property
    def operations(self) -> list[Operation]:
        if problem := self._survey.unclear_layers or self._survey.unclear_outputs:
            raise UserError(problem)
        if not self._survey.operations:
            raise UserError("The model runs no convolution, linear map, activation or module that could be measured.")
        return self._survey.operations

    @property
    def layer_outputs(self) -> list[Operation]:
        """Where each layer is measured: at the last of its ReLU and normalizations."""
        return layer_outputs(self.operations)

    def filters(self) -> dict[int, np.ndarray]:
        """By layer, those of its first convolution."""
        filters = self._filters()
        if not self.is_stored_alexnet and self._survey.unclear_layers:
            raise UserError(self._survey.unclear_layers)
        return filters

    def first_filters(self) -> np.ndarray:
        filters = next(iter(self._filters().values()))
        if filters.shape[1] != 3:
            raise UserError(f"The model's first convolution has {filters.shape[1]} input channels, not 3 colours.")
        return filters

    def _filters(self) -> dict[int, np.ndarray]:
        if self.is_stored_alexnet:  # its names are known, which spares these short jobs the import of torch
            return {block: self.weights(f"block{block}.conv.weight") for block in BLOCKS}
        if not self._survey.filters:
            raise UserError("This measurement needs filters, and the model runs no 2-D convolution.")
        return {layer: weights.contiguous().numpy(force=True) for layer, weights in self._survey.filters.items()}
