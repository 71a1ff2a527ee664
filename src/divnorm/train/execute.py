"""Taking a run from any state to finished."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from divnorm.data.loader import Batches
from divnorm.data.node_copy import on_node
from divnorm.files import write_json
from divnorm.locks import locked
from divnorm.networks import hardware
from divnorm.networks.probe import probe_of
from divnorm.networks.weights import probe, save_tensors
from divnorm.nn.architecture import DivisivePath
from divnorm.results.leftovers import discard_leftovers
from divnorm.results.plan import Run
from divnorm.results.record import (
    AUGMENTED,
    LOCK,
    MEASUREMENTS,
    STARTED,
    Start,
    check_fingerprint,
    check_layer_probe,
    check_not_orphaned,
    is_finished,
    read_start,
    weights_name,
)
from divnorm.train import progress
from divnorm.train.loop import Loop
from divnorm.train.pretrained import store_pretrained
from divnorm.train.records import describe_start, finish, write_predictions
from divnorm.train.resume import has_saved_state
from divnorm.train.stopping import stop_requests
from divnorm.train.trainer import AUGMENTED_DRAWS, Score, Trainer


def train(
    run: Run,
    packed: Path,
    *,
    device: str,
    threads: int,
    keep_epochs: Sequence[int] = (),
    save_every_seconds: float = 120,
    node_dir: str | None = None,
    layer_code: str | None = None,
    divisive_path: DivisivePath = "auto",
    cuda_graph: bool = True,
) -> None:
    """Train or resume `run`. Waits for any other process that is writing it, and leaves a finished one alone."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with locked(run.folder / LOCK, "training this run"), stop_requests() as stop:
        if is_finished(run.folder):
            return
        check_not_orphaned(run.folder)
        # With nothing saved it begins anew, and its record must not name the hardware or the code of a lost attempt.
        start = read_start(run.folder) if has_saved_state(run.folder) else None
        if start and start.hardware["device"] == "cpu":
            threads = start.hardware["threads"]  # sums are split among threads, so their number shows in the weights
        where = hardware.set_up(device, threads)
        precision = hardware.choose_precision(start.precision if start else run.recipe.precision, where)
        hardware.use_precision(precision)
        if where.type == "cpu":
            hardware.keep_freed_memory()

        if run.recipe.network.pretrained:
            store_pretrained(run, packed, where, layer_code)
            return

        packed = on_node(packed, node_dir) if node_dir else packed
        resize = run.recipe.validation_resize
        data, validation = (Batches(packed, split, where, resize=resize) for split in ("train", "validation"))
        if start:
            check_fingerprint(run.folder, start.data.fingerprint, packed, data.manifest.fingerprint)
        progress.log.info("%s: %s, %s", run.label, precision, hardware.describe(where))
        trainer = Trainer(run.recipe, run.seed, data, precision, divisive_path, cuda_graph=cuda_graph)
        layers = {"layer_code": layer_code, "layer_probe": (today := probe_of(run.recipe.network, trainer.model))}
        start = start or describe_start(run, data, **layers, precision=precision, divisive_path=trainer.divisive_path)
        check_layer_probe(run.folder, start, today)
        shutil.rmtree(run.folder / MEASUREMENTS, ignore_errors=True)  # any there are belong to other weights
        write_json(run.folder / STARTED, start.model_dump(mode="json"))

        workers = threads - 1 if where.type == "cuda" else 0  # on a CPU the steps need the cores
        loop = Loop(trainer, validation, run.folder, run.label, keep_epochs, save_every_seconds, stop, workers)
        _finish(loop, start, loop.run())


def _finish(loop: Loop, start: Start, score: Score | None) -> None:
    position = loop.position
    record = finish(
        loop.folder,
        start,
        **(_store_results(loop, start, score) if score else {"status": "diverged"}),
        epochs_completed=position.epoch - 1,
        resumed_on=position.resumed_on,
        seconds=position.epoch_seconds + sum(row["seconds"] or 0 for row in position.history),
    )
    progress.say(loop.label, record.status.replace("_", " "))
    discard_leftovers(loop.folder)


def _store_results(loop: Loop, start: Start, score: Score) -> dict[str, Any]:
    save_tensors(loop.folder / weights_name(), loop.trainer.model.state_dict())
    write_predictions(loop.folder, loop.validation.packed.labels, score.predictions)
    enough = min(2 * 100 / len(start.data.classes), 75)  # twice chance, which with two classes would be 100%
    results = {
        "status": "learned" if score.accuracy >= enough else "failed_to_learn",
        "validation_accuracy": score.accuracy,
        "training_accuracy": loop.position.history[-1]["training_accuracy"],
        "likeness_to_initial_filters": loop.trainer.likeness_to_initial_filters(),
    }
    if start.settings.network.imported:
        results["probe"] = probe(loop.trainer.model, start.settings.data.dataset.side)
    if loop.trainer.scores_augmented:
        draws = [loop.trainer.score(loop.validation, draw).accuracy for draw in range(AUGMENTED_DRAWS)]
        results |= {AUGMENTED: fmean(draws), "augmented_draws": len(draws)}
    return results
