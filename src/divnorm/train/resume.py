"""The saved state of an unfinished run."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open
from torch import Tensor

from divnorm.errors import UserError
from divnorm.files import Damaged
from divnorm.networks.weights import save_tensors

NEWEST, PREVIOUS = "resume.safetensors", "resume-previous.safetensors"


class Position(BaseModel):
    """How far a run has come."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    epoch: int = 1  # the one under way
    step: int = 0  # the next one
    epoch_seconds: float = 0.0
    history: list[dict[str, Any]] = []
    resumed_on: list[dict[str, Any]] = []


def save_state(folder: Path, state: Mapping[str, Tensor], position: Position) -> None:
    if (folder / NEWEST).exists():
        (folder / NEWEST).replace(folder / PREVIOUS)
    tensors, text = (
        {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()},
        position.model_dump_json(),
    )
    save_tensors(folder / NEWEST, tensors, position=text, checksum=_checksum(tensors, text))


def has_saved_state(folder: Path) -> bool:
    return (folder / NEWEST).exists() or (folder / PREVIOUS).exists()


@torch.no_grad()
def restore_state(folder: Path, state: Mapping[str, Tensor], say: Callable[[str], None]) -> Position | None:
    """Copy the newest readable save into `state`. None if there is none."""
    for path in (folder / NEWEST, folder / PREVIOUS):
        if not path.exists():
            continue
        try:
            with safe_open(path, "pt") as saved:
                metadata = saved.metadata()
                tensors = {name: saved.get_tensor(name) for name in saved.keys()}  # noqa: SIM118 (it is no dictionary)
            if "checksum" in metadata and metadata["checksum"] != _checksum(tensors, metadata["position"]):
                raise Damaged("its checksum is wrong")
            position = Position.model_validate_json(metadata["position"])
        except (SafetensorError, Damaged) as error:
            say(f"{path.name} is damaged ({error}); going back to the checkpoint before it")
            path.replace(path.with_suffix(".damaged"))  # or the next save would put it in the good one's place
            continue
        if unlike := _shapes(tensors) ^ _shapes(state):
            raise UserError(
                f"{path} does not fit the model, in {min(unlike)[0]}. The model's code has changed since the run "
                f"began. Go back to the earlier code, or move {folder} away to start again."
            )
        for name, tensor in tensors.items():
            state[name].copy_(tensor)
        return position
    return None


def _checksum(tensors: Mapping[str, Tensor], position: str) -> str:
    total = zlib.crc32(position.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def _shapes(tensors: Mapping[str, Tensor]) -> set[tuple[str, torch.Size]]:
    return {(name, tensor.shape) for name, tensor in tensors.items()}
