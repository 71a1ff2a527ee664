"""Saving a network's tensors, and loading a trained one."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from divnorm.errors import UserError
from divnorm.files import atomic
from divnorm.networks.build import build_network
from divnorm.networks.pretrained import pretrained_network
from divnorm.networks.probe import agree, probe
from divnorm.results.record import FORMAT_VERSION, check_file, read_record, weights_name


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
    with torch.random.fork_rng(devices=[]):  # building draws weights; leave the caller's generator alone
        recipe = record.settings.network
        model = (
            pretrained_network(recipe.network, with_weights=False)
            if recipe.pretrained
            else build_network(recipe, len(record.data.classes))
        )
    try:
        model.load_state_dict(load(path.read_bytes()))
    except SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from error
    except RuntimeError as error:
        raise changed_network(folder) from error
    if epoch not in (None, record.settings.epochs):
        if record.probe and (folder / weights_name()).exists():
            load_trained(folder)  # the probe is of the last weights
    elif record.probe and not agree(record.probe, probe(model, record.settings.data.dataset.side)):
        raise changed_network(folder)
    facts = {name: tuple(values) for name, values in record.expected}
    inputs = {"image_size": record.settings.data.dataset.side, "validation_resize": record.settings.validation_resize}
    for name, value in (facts | inputs).items():
        if not hasattr(model, name):  # a user's network may have a use for the name
            setattr(model, name, value)
    return model.eval()


def changed_network(folder: Path) -> UserError:
    return UserError(
        f"The network of {folder} no longer computes what it did in training: the code of a layer has changed. "
        f"Go back to that code, or move {folder.parent} away to train with the new one."
    )
