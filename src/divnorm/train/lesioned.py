"""A trained model after an edit, as a run of no epochs, which is then measured like any other."""

import math
import shutil
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from divnorm.data.loader import Batches
from divnorm.errors import UserError
from divnorm.files import write_json, write_rows
from divnorm.hardware import choose_divisive_path
from divnorm.networks.lesions import apply_lesion
from divnorm.networks.probe import probe_of
from divnorm.networks.weights import has_outputs, load_trained, network_of, probe, save_tensors
from divnorm.nn.architecture import DivisivePath
from divnorm.results.leftovers import discard_leftovers
from divnorm.results.plan import Run
from divnorm.results.record import (
    CLEAN,
    HISTORY,
    MEASUREMENTS,
    STARTED,
    Parent,
    Start,
    check_fingerprint,
    read_record,
    weights_checksum,
    weights_name,
)
from divnorm.train import progress
from divnorm.train.feed import Feed
from divnorm.train.records import describe_start, finish, write_predictions
from divnorm.train.scoring import NO_PREDICTION, Score, augmented_results, score_of


def store_lesioned(
    run: Run, packed: Path, data: Batches, validation: Batches, precision: str, path: DivisivePath, code: str | None
) -> None:
    """It has its parent's status, however low its own accuracy is, unless its outputs overflow."""
    assert run.parent and run.recipe.lesion
    began, folder, parent = time.monotonic(), run.folder, read_record(run.parent.folder)
    check_fingerprint(run.parent.folder, parent.data.fingerprint, packed, data.manifest.fingerprint)
    start = describe_start(run, data, layer_code=code, layer_probe=parent.layers, precision=precision)
    if has_weights := parent.status != "diverged":
        model = load_trained(run.parent.folder)
        apply_lesion(model, run.recipe.lesion, run.seed)
        start.layer_probe = probe_of(run.recipe.network, model)
        start.divisive_path = choose_divisive_path(model.to(data.device), path, data.device, precision)
    shutil.rmtree(folder / MEASUREMENTS, ignore_errors=True)  # any there are belong to other weights
    write_json(folder / STARTED, start.model_dump(mode="json"))

    results: dict[str, Any] = {"status": parent.status}
    if has_weights:
        _estimate_statistics(model, run, data)
        results |= _store_and_score(model, run, start, validation)
    write_rows(folder / HISTORY, [{"epoch": 0, "training_accuracy": None, CLEAN: results.get(CLEAN)}])
    record = finish(
        folder,
        start,
        **results,
        parent=Parent(weights=weights_checksum(run.parent.folder, parent), arithmetic=parent.arithmetic),
        likeness_to_initial_filters=parent.likeness_to_initial_filters,
        epochs_completed=0,
        seconds=time.monotonic() - began,
    )
    accuracy = (
        f"validation {record.validation_accuracy:.2f}%" if has_weights else "the run that it is made from diverged"
    )
    progress.log.info("lesioned: %s", accuracy)
    discard_leftovers(folder)


@torch.no_grad()
def _estimate_statistics(model: nn.Module, run: Run, data: Batches) -> None:
    """Of batch norm, on images that are augmented as in training. All lesions of a seed see the same images."""
    assert run.recipe.lesion
    steps = math.ceil(run.recipe.lesion.images / run.recipe.batch_size)
    torch.manual_seed(run.seed)  # for any dropout before a batch norm
    torch.optim.swa_utils.update_bn(islice(Feed(run.recipe, run.seed, data)(epoch=0), steps), model)
    model.eval()


def _store_and_score(model: nn.Module, run: Run, start: Start, validation: Batches) -> dict[str, Any]:
    def logits(images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, start.precision == "bfloat16"):
            outputs: Tensor = model(images)
        return outputs.float()

    def score(draw: int | None = None) -> Score:
        torch.manual_seed(run.seed)  # a user's layer may draw numbers
        return score_of(logits, run.recipe, validation, draw)

    results: dict[str, Any] = {}
    if run.recipe.imported:
        results["probe"] = probe(model, run.recipe.data.dataset.side)
        _check_can_be_loaded(model, start, results["probe"])
    results[CLEAN] = (clean := score()).accuracy
    results |= augmented_results(run.recipe, score)
    write_predictions(run.folder, validation.packed.labels, clean.predictions)
    if (clean.predictions == NO_PREDICTION).any():
        return results | {"status": "diverged"}  # it has an accuracy, but no measurement could make sense of it
    save_tensors(run.folder / weights_name(), model.state_dict())
    return results


def _check_can_be_loaded(model: nn.Module, start: Start, outputs: list[float]) -> None:
    """Loading edits an untrained network, and then gives it the stored tensors."""
    assert start.settings.lesion
    again = network_of(start)
    problem = UserError(
        f"The lesion {start.settings.lesion.edit} gives a network that cannot be loaded again. To load it, divnorm "
        "applies your function to an untrained network, and then fills in the stored tensors. So store what the "
        "function computes from the weights in parameters or buffers of a fixed shape, and draw random numbers with "
        "torch."
    )
    try:
        again.load_state_dict(model.state_dict())
    except RuntimeError as error:
        raise problem from error
    if not has_outputs(again, outputs, start.settings.data.dataset.side):
        raise problem
