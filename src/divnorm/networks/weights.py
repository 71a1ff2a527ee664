"""Saving a network's tensors, loading a trained one, and checking that it computes what it did in training."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from divnorm.errors import UserError
from divnorm.files import atomic
from divnorm.hardware import exact_float32
from divnorm.networks.build import build_network
from divnorm.networks.lesions import apply_lesion
from divnorm.networks.pretrained import pretrained_network
from divnorm.networks.probe import probe_layers
from divnorm.results.record import FORMAT_VERSION, Start, check_file, check_layer_probe, read_record, weights_name

PROBE_IMAGES, PROBE_CLASSES = 2, 16
# Of the largest output. Other hardware and the layer's other paths differ by far less.
PROBE_TOLERANCE = 1e-3


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **metadata: str) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    uses = Counter(tensor.untyped_storage().data_ptr() for tensor in on_host.values())
    # safetensors refuses tied weights.
    on_host |= {name: each.clone() for name, each in on_host.items() if uses[each.untyped_storage().data_ptr()] > 1}
    with atomic(path) as temporary:
        temporary.write_bytes(save(on_host, {"format_version": str(FORMAT_VERSION), **metadata}))


def load_trained(folder: Path, epoch: int | None = None) -> nn.Module:
    record = read_record(folder)
    path = folder / weights_name(None if epoch == record.settings.epochs else epoch)
    if not path.exists():
        raise UserError(f"{folder} has no {path.name}{': the run diverged' if record.status == 'diverged' else ''}.")
    check_file(folder, record, path.name)
    check_layer_probe(folder, record, probe_layers(record.layers))
    model = network_of(record)
    try:
        model.load_state_dict(load(path.read_bytes()))
    except SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from error
    except RuntimeError as error:
        raise _changed_network(folder) from error
    if epoch not in (None, record.settings.epochs):
        if record.probe and (folder / weights_name()).exists():
            load_trained(folder)  # the probe is of the last weights
    elif record.probe and not has_outputs(model, record.probe, record.settings.data.dataset.side):
        raise _changed_network(folder)
    return model.eval()


def network_of(start: Start) -> nn.Module:
    """A run's network, ready for its stored tensors."""
    recipe = start.settings.network
    with torch.random.fork_rng(devices=[]):  # building draws weights; leave the caller's generator alone
        model = (
            pretrained_network(recipe.network, with_weights=False)
            if recipe.pretrained
            else build_network(recipe, len(start.data.classes))
        )
    facts = {name: tuple(values) for name, values in start.input_spec}
    inputs = {"image_size": start.settings.data.dataset.side, "validation_resize": start.settings.validation_resize}
    for name, value in (facts | inputs).items():
        if not hasattr(model, name):  # a user's network may have a use for the name
            setattr(model, name, value)
    if lesion := start.settings.lesion:
        apply_lesion(model.eval(), lesion, start.seed)
    return model


def has_outputs(model: nn.Module, outputs: list[float], side: int) -> bool:
    """Whether its `probe` gives these, but for rounding."""
    return bool(np.abs(np.subtract(outputs, probe(model, side))).max() <= PROBE_TOLERANCE * np.abs(outputs).max())


@torch.no_grad()
def probe(model: nn.Module, side: int) -> list[float]:
    """A network's outputs on a fixed input, for parts that come from a library or a user. Ours have probe.py.

    They are computed in evaluation mode and float32. The model and the random generators are left as they were.
    """
    device, training = next(model.parameters()).device, model.training
    # RandomState, since NumPy promises never to change its numbers.
    images = torch.from_numpy(np.random.RandomState(0).standard_normal((PROBE_IMAGES, 3, side, side)))
    try:
        with exact_float32(), torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(0)
            outputs = model.eval()(images.to(device, torch.float32, memory_format=torch.channels_last))
    finally:
        model.train(training)
    return list(outputs[:, :PROBE_CLASSES].nan_to_num().flatten().tolist())


def _changed_network(folder: Path) -> UserError:
    return UserError(
        f"The network of {folder} no longer computes what it did in training: the code of a layer has changed. "
        f"Go back to that code, or move {folder.parent} away to train with the new one."
    )
