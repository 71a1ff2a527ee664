"""A pretrained model as a run of no epochs, which is then measured like any other."""

import shutil
import time
from pathlib import Path

import torch
from torch import nn

from divnorm.data.categories import wordnet_ids
from divnorm.data.images import PHOTO_SIZE, Images
from divnorm.errors import UserError
from divnorm.files import write_json, write_rows
from divnorm.networks.pretrained import IMAGENET, NO_LOGITS, count_logits, input_spec_of, pretrained_network
from divnorm.networks.probe import probe_of
from divnorm.networks.weights import probe, save_tensors
from divnorm.results.input_spec import InputSpec
from divnorm.results.leftovers import discard_leftovers
from divnorm.results.plan import Run
from divnorm.results.record import HISTORY, MEASUREMENTS, STARTED, weights_name
from divnorm.train.records import describe_start, finish, write_predictions


@torch.no_grad()
def store_pretrained(run: Run, packed: Path, device: torch.device, layer_code: str | None) -> None:
    """It chooses among the data set's classes. If it does not know them all, it has no accuracy."""
    began, folder, source = time.monotonic(), run.folder, run.recipe.network.network
    model = pretrained_network(source, with_weights=True).to(device)
    _check_is_trained(model, source)
    spec = _input_spec(model, source, device)
    data = Images(packed, "validation", device, resize=run.recipe.validation_resize, standard=spec)
    layer_probe = probe_of(run.recipe.network, model)
    start = describe_start(run, data, layer_code=layer_code, layer_probe=layer_probe, precision="float32")
    shutil.rmtree(folder / MEASUREMENTS, ignore_errors=True)  # any there are belong to other weights
    write_json(folder / STARTED, start.model_dump(mode="json"))
    accuracy = None
    if outputs := spec.outputs_for(data.manifest.classes):
        batches = data.standardised(run.recipe.batch_size, None)
        predictions = torch.cat([model(images)[:, outputs].argmax(dim=1) for images, _ in batches]).cpu().numpy()
        accuracy = 100 * float((predictions == data.packed.labels).mean())
        write_predictions(folder, data.packed.labels, predictions)
    write_rows(folder / HISTORY, [{"epoch": 0, "training_accuracy": None, "validation_accuracy": accuracy}])
    save_tensors(folder / weights_name(), model.state_dict())
    results = {"validation_accuracy": accuracy, "probe": probe(model, PHOTO_SIZE), "pretrained": spec}
    finish(folder, start, status="learned", epochs_completed=0, seconds=time.monotonic() - began, **results)
    discard_leftovers(folder)


def _check_is_trained(model: nn.Module, source: str) -> None:
    """torchvision's `resnet18()`, for one, draws new weights at each call."""
    again = pretrained_network(source, with_weights=True)
    if not all(
        torch.equal(one.cpu(), other.cpu()) for one, other in zip(model.parameters(), again.parameters(), strict=True)
    ):
        raise UserError(
            f"{source} gives other weights each time, so it is not pretrained. Load the trained weights in that "
            "function."
        )


def _input_spec(model: nn.Module, source: str, device: torch.device) -> InputSpec:
    try:
        if not (logits := count_logits(model, PHOTO_SIZE, device)):
            raise UserError(NO_LOGITS)
        usual = {"classes": wordnet_ids() if logits == len(wordnet_ids()) else None, **IMAGENET}
        return input_spec_of(model, logits, given={}, usual=usual)
    except UserError as error:
        raise UserError(f"Cannot use the pretrained model {source}. {error}") from error
