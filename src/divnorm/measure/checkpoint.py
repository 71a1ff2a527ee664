"""Loading and checking a stored run for a measurement.

The hash of a measurement's code leaves this module out, so whatever can change a number belongs in network.py.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError, safe_open

from divnorm.errors import UserError
from divnorm.measure.network import PRECISION, MeasuredNetwork
from divnorm.measure.steps import Steps
from divnorm.nn.architecture import DivisivePath
from divnorm.results.input_spec import InputSpec
from divnorm.results.manifest import Split, read_manifest
from divnorm.results.record import Record, check_fingerprint, read_record, weights_name

if TYPE_CHECKING:
    import torch


@dataclass
class Checkpoint(MeasuredNetwork):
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
    def input_spec(self) -> InputSpec:
        return self.record.input_spec

    @property
    def validation_resize(self) -> str:
        return self.record.settings.validation_resize

    @property
    def is_stored_alexnet(self) -> bool:
        return self.record.settings.network.network == "alexnet"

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

    @cached_property
    def device(self) -> "torch.device":
        from divnorm import hardware

        hardware.use_precision(PRECISION)
        hardware.keep_freed_memory(large=False)
        return hardware.set_up(self.wanted_device, self.threads)

    @cached_property
    def loaded(self) -> "torch.nn.Module":
        from divnorm.hardware import choose_divisive_path
        from divnorm.networks.weights import load_trained

        device = self.device
        model = load_trained(self.folder, self.epoch).to(device).requires_grad_(False)
        if self.divisive_path != "auto":  # which spares a small measurement the loading of the kernels
            choose_divisive_path(model, self.divisive_path, device, PRECISION)
        return model

    def packed_folder(self, split: Split) -> Path:
        if manifest := read_manifest(self.packed):  # opening the images says what to do if there are none
            check_fingerprint(self.folder, self.record.data.fingerprint, self.packed, manifest.fingerprint)
        return self.packed
