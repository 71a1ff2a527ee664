"""What a measurement is given. torch is imported only if it asks for the network or the images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError, safe_open

from divnorm.errors import UserError
from divnorm.measure.steps import Steps
from divnorm.nn.architecture import BLOCKS, DivisivePath
from divnorm.results.manifest import Split, read_manifest
from divnorm.results.record import PREDICTIONS, Expected, Record, check_fingerprint, read_record, weights_name

if TYPE_CHECKING:
    import torch

    from divnorm.analysis.operations import Operation
    from divnorm.data.images import Images

# Every operation's output for a batch is held at once: in AlexNet, 10 MB an image at 224 pixels, and 3 MB at 32.
BATCH_SIZE = 32
IMAGES_FOR_STATISTICS = 512


class Subject(ABC):
    """A network with its images. A user's measurement may rely on `model`, `device`, `weights` and `batches`."""

    stimuli: Path | None
    steps: Steps

    @property
    @abstractmethod
    def model(self) -> "torch.nn.Module":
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
    def expected(self) -> Expected: ...

    @abstractmethod
    def weights(self, name: str) -> np.ndarray:
        """One entry of the model's state_dict, such as "block1.conv.weight"."""

    @abstractmethod
    def data(self, split: Split) -> "Images": ...

    @property
    def knows_generated_classes(self) -> bool:
        return False

    def batches(
        self, split: Split = "validation", *, images: int | None = None
    ) -> Iterator[tuple["torch.Tensor", "torch.Tensor"]]:
        """Standardised images, without augmentation, and their labels. The packed order is as good as random."""
        yield from self.data(split).standardised(BATCH_SIZE, images)

    @cached_property
    def operations(self) -> list["Operation"]:
        import torch

        from divnorm.analysis.operations import operations_of

        return operations_of(self.model, torch.zeros(3, 3, self.side, self.side, device=self.device))

    def convolutions(self) -> dict[int, str]:
        """By layer, the path of its first."""
        paths = {step.layer: step.operation.partition("#")[0] for step in self.operations[::-1] if step.kind == "conv"}
        if not paths:
            raise UserError("This measurement is of filters, and the model calls no nn.Conv2d.")
        return dict(sorted(paths.items()))

    def filters(self) -> dict[int, np.ndarray]:
        return {layer: self.weights(f"{path}.weight") for layer, path in self.convolutions().items()}

    def first_filters(self) -> np.ndarray:
        filters = next(iter(self.filters().values()))
        if filters.shape[1] != 3:
            raise UserError(f"The model's first convolution has {filters.shape[1]} input channels, not 3 colours.")
        return filters


@dataclass
class Checkpoint(Subject):
    """A run that learned, after its last epoch or a kept one."""

    folder: Path
    packed: Path
    stimuli: Path | None = None
    wanted_device: str = "cpu"
    threads: int = 1
    divisive_path: DivisivePath = "auto"
    steps: Steps = field(default_factory=Steps)
    epoch: int | None = None

    @cached_property
    def record(self) -> Record:
        return read_record(self.folder)

    @property
    def side(self) -> int:
        return self.record.settings.data.dataset.side

    @property
    def expected(self) -> Expected:
        return self.record.expected

    @property
    def knows_generated_classes(self) -> bool:
        return self.record.data.generated and not self.record.pretrained

    def weights(self, name: str) -> np.ndarray:
        path = self.folder / weights_name(self.epoch)
        try:
            with safe_open(path, "numpy") as stored:
                weights: np.ndarray = stored.get_tensor(name)
        except SafetensorError as error:
            raise UserError(f"Cannot read {name} from {path}: {error}") from error
        return weights

    def convolutions(self) -> dict[int, str]:
        """AlexNet's are known by name, which spares these short jobs the import of torch."""
        if self.record.settings.network.network == "alexnet":
            return {block: f"block{block}.conv" for block in BLOCKS}
        return Subject.convolutions(replace(self, epoch=None) if self.epoch == 0 else self)  # which needs no images

    @cached_property
    def device(self) -> "torch.device":
        from divnorm.networks import hardware

        hardware.use_precision("float32")
        hardware.keep_freed_memory(large=False)
        return hardware.set_up(self.wanted_device, self.threads)

    @cached_property
    def model(self) -> "torch.nn.Module":
        from divnorm.networks.hardware import choose_divisive_path
        from divnorm.networks.weights import load_trained

        device = self.device
        model = load_trained(self.folder, self.epoch).to(device).requires_grad_(False)
        if self.divisive_path != "auto":  # which spares a small measurement the loading of the kernels
            choose_divisive_path(model, self.divisive_path, device, "float32")
        if self.record.probe is None and self.epoch is None and read_manifest(self.packed):
            self._check_predictions(model)
        if self.epoch == 0:
            self._set_statistics(model)
        return model

    def _set_statistics(self, model: "torch.nn.Module") -> None:
        """Before training, batch norm has seen no image, and in evaluation mode it would do nothing."""
        import torch

        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)  # of any dropout before a batch norm
            torch.optim.swa_utils.update_bn(self.batches("train", images=IMAGES_FOR_STATISTICS), model)

    def _check_predictions(self, model: "torch.nn.Module") -> None:
        """For a run that was stored without a probe. Rounding changes a few predictions; another equation, most."""
        from divnorm.networks.weights import changed_network

        stored = np.loadtxt(self.folder / PREDICTIONS, int, delimiter=",", skiprows=1, usecols=2, ndmin=1)[:64]
        found = [model(images).argmax(dim=1).cpu().numpy() for images, _ in self.batches(images=len(stored))]
        if np.mean(np.concatenate(found) == stored) < 0.75:
            raise changed_network(self.folder)

    def data(self, split: Split) -> "Images":
        from divnorm.data.images import Images

        data = Images(
            self.packed, split, self.device, resize=self.record.settings.validation_resize, standard=self.expected
        )
        check_fingerprint(self.folder, self.record.data.fingerprint, self.packed, data.manifest.fingerprint)
        return data
