"""What a measurement is given. torch is imported only if it asks for the network or the images."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError, safe_open

from divnorm.errors import UserError
from divnorm.measure.steps import Steps
from divnorm.nn.architecture import DivisivePath
from divnorm.results.manifest import Split, read_manifest
from divnorm.results.record import PREDICTIONS, Record, check_fingerprint, read_record, weights_name

if TYPE_CHECKING:
    import torch

    from divnorm.data.images import Images
    from divnorm.nn.alexnet import AlexNet

# Every operation's output for a batch is held at once: 10 MB an image at 224 pixels, 3 MB at 32.
BATCH_SIZE = 32


@dataclass
class Checkpoint:
    """A run that learned. A user's measurement may rely on `folder`, `weights`, `model` and `batches`."""

    folder: Path
    packed: Path
    stimuli: Path | None = None
    wanted_device: str = "cpu"
    threads: int = 1
    divisive_path: DivisivePath = "auto"
    steps: Steps = field(default_factory=Steps)

    @cached_property
    def record(self) -> Record:
        return read_record(self.folder)

    def weights(self, name: str) -> np.ndarray:
        """One entry of the model's state_dict, such as "block1.conv.weight"."""
        try:
            with safe_open(self.folder / weights_name(), "numpy") as stored:
                weights: np.ndarray = stored.get_tensor(name)
        except SafetensorError as error:
            raise UserError(f"Cannot read {name} from {self.folder / weights_name()}: {error}") from error
        return weights

    @cached_property
    def device(self) -> "torch.device":
        from divnorm.networks import hardware

        hardware.use_precision("float32")
        hardware.keep_freed_memory(large=False)
        return hardware.set_up(self.wanted_device, self.threads)

    @cached_property
    def model(self) -> "AlexNet":
        """In evaluation mode and float32, with its parameters frozen."""
        from divnorm.networks.hardware import choose_divisive_path
        from divnorm.networks.weights import load_trained

        device = self.device
        model = load_trained(self.folder).to(device).requires_grad_(False)
        if self.divisive_path != "auto":  # which spares a small measurement the loading of the kernels
            choose_divisive_path(model, self.divisive_path, device, "float32")
        if self.record.probe is None and read_manifest(self.packed):
            self._check_predictions(model)
        return model

    def _check_predictions(self, model: "AlexNet") -> None:
        """For a run that was stored without a probe. Rounding changes a few predictions; another equation, most."""
        from divnorm.networks.weights import changed_network

        stored = np.loadtxt(self.folder / PREDICTIONS, int, delimiter=",", skiprows=1, usecols=2, ndmin=1)[:64]
        found = [model(images).argmax(dim=1).cpu().numpy() for images, _ in self.batches(images=len(stored))]
        if np.mean(np.concatenate(found) == stored) < 0.75:
            raise changed_network(self.folder)

    def data(self, split: Split) -> "Images":
        from divnorm.data.images import Images

        data = Images(self.packed, split, self.device, resize=self.record.settings.validation_resize)
        check_fingerprint(self.folder, self.record.data.fingerprint, self.packed, data.manifest.fingerprint)
        return data

    def batches(
        self, split: Split = "validation", *, images: int | None = None
    ) -> Iterator[tuple["torch.Tensor", "torch.Tensor"]]:
        """Standardised images, without augmentation, and their labels. The packed order is as good as random."""
        yield from self.data(split).standardised(BATCH_SIZE, images)
