"""The saved state of an unfinished run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open
from torch import Tensor

from divnorm.errors import UserError
from divnorm.train.weights import save_tensors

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
    save_tensors(folder / NEWEST, state, position=position.model_dump_json())


@torch.no_grad()
def restore_state(folder: Path, state: Mapping[str, Tensor], say: Callable[[str], None]) -> Position | None:
    """Copy the newest readable save into `state`. None if there is none."""
    for path in (folder / NEWEST, folder / PREVIOUS):
        if not path.exists():
            continue
        try:
            with safe_open(path, "pt") as saved:
                position = Position.model_validate_json(saved.metadata()["position"])
                tensors = {name: saved.get_tensor(name) for name in saved.keys()}  # noqa: SIM118 (it is no dictionary)
        except SafetensorError as error:
            say(f"{path.name} is damaged ({error}); going back to the state before it")
            path.replace(path.with_suffix(".damaged"))  # or the next save would put it in the good one's place
            continue
        if unlike := _shapes(tensors) ^ _shapes(state):
            raise UserError(
                f"{path} does not fit the model, in {min(unlike)[0]}: its code has changed since the run began. "
                f"Go back to that code, or move {folder} away to start again."
            )
        for name, tensor in tensors.items():
            state[name].copy_(tensor)
        return position
    return None


def _shapes(tensors: Mapping[str, Tensor]) -> set[tuple[str, torch.Size]]:
    return {(name, tensor.shape) for name, tensor in tensors.items()}


def discard_state(folder: Path) -> None:
    for path in (*folder.glob("resume*"), *folder.glob(".*.tmp")):
        path.unlink(missing_ok=True)
