"""Each convolutional unit's response to its preferred grating, to that grating turned by 90°, and to both at once."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from divnorm.analysis.arrays import Floats
from divnorm.analysis.gratings import CONTRASTS, Indices, all_waves, contrast_responses
from divnorm.errors import UserError
from divnorm.measure.network import BATCH_SIZE, MeasuredNetwork
from divnorm.tracing.activations import record_activations

COLUMNS = ["layer", "unit", "contrast", "preferred", "orthogonal", "plaid", "silent_units"]
# A response below this share of its layer's largest output may be no more than rounding.
SMALLEST_RESPONSE = 1e-5


def measure(checkpoint: MeasuredNetwork) -> pd.DataFrame:
    """Units that no grating excites have no rows, and are counted. A layer with no others has one row, for that."""
    screen = _Screen(checkpoint)
    outputs = screen.outputs(CONTRASTS[-1], np.arange(screen.waves)[:, None])
    grey = screen.outputs(0.0, np.array([[0]]))[0]
    largest = pd.Series(np.maximum(np.abs(outputs).max(axis=0), np.abs(grey))).groupby(screen.layers).transform("max")
    every = pd.DataFrame({"layer": screen.layers})
    every["unit"] = every.groupby("layer").cumcount().astype("Int64")
    is_silent = outputs.max(axis=0) - grey <= SMALLEST_RESPONSE * largest
    silent_units = is_silent.groupby(screen.layers).sum().rename_axis("layer").reset_index(name="silent_units")

    units = np.flatnonzero(~is_silent)
    table = every.iloc[units].merge(pd.DataFrame({"contrast": CONTRASTS}), how="cross")
    if len(units):
        best = outputs.argmax(axis=0)[units]
        responses = contrast_responses(lambda *stimuli: screen.outputs(*stimuli) - grey, units, best)
        table = table.assign(**{name: values.T.ravel() for name, values in responses._asdict().items()})
    return table.merge(silent_units, how="right").reindex(columns=COLUMNS)


class _Screen:
    """Shows a network sums of waves, and reads each channel of each convolutional layer at the centre of its map."""

    def __init__(self, checkpoint: MeasuredNetwork) -> None:
        convolutional = {step.layer for step in checkpoint.operations if step.kind == "conv"}
        self._steps = [step for step in checkpoint.layer_outputs if step.layer in convolutional]
        if not self._steps:
            raise UserError("Gratings are measured in convolutional layers, and the model has none.")
        self._model, self._device, spec = checkpoint.model, checkpoint.device, checkpoint.input_spec
        self._mean, self._std = torch.tensor([spec.mean, spec.std], device=self._device).view(2, 3, 1, 1)
        self._waves = torch.as_tensor(all_waves(checkpoint.side), device=self._device)
        self.waves = len(self._waves)
        channels = [each.shape[1] for each in self._centres(0.5 + 0 * self._waves[:2])]
        self.layers = np.repeat([step.layer for step in self._steps], channels)  # of each unit

    def outputs(self, contrast: float, stimuli: Indices) -> Floats:
        """As (stimuli, units). A stimulus is a row of places among the waves."""
        batches = torch.as_tensor(stimuli, device=self._device).split(BATCH_SIZE)
        found = [torch.cat(self._centres(0.5 + 0.5 * contrast * self._waves[each].sum(dim=1)), 1) for each in batches]
        outputs: Floats = torch.cat(found).cpu().double().numpy()
        if len(invalid := self.layers[~np.isfinite(outputs).all(axis=0)]):
            raise UserError(f"The output of layer {invalid[0]} is not finite for gratings of contrast {contrast:g}.")
        return outputs

    def _centres(self, pixels: Tensor) -> list[Tensor]:
        batch = ((pixels[:, None] - self._mean) / self._std).contiguous(memory_format=torch.channels_last)
        names = [step.operation for step in self._steps]
        (outputs,) = record_activations(self._model, [batch], operations=names)
        return [_centre(name, outputs[name]) for name in names]


def _centre(name: str, maps: Tensor) -> Tensor:
    # The images are square, so maps that are not have their channels on another axis.
    if maps.dim() != 4 or maps.shape[2] != maps.shape[3]:
        raise UserError(
            f"Gratings need square maps of shape (images, channels, side, side), but {name} gives {tuple(maps.shape)}."
        )
    return maps[:, :, maps.shape[2] // 2, maps.shape[3] // 2]
