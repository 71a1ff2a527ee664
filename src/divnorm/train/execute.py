"""Taking a run from any state to finished."""

import platform
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from divnorm import __version__
from divnorm.data.batches import Batches
from divnorm.data.node_copy import on_node
from divnorm.files import checksum, short_hash, write_json, write_rows
from divnorm.networks import hardware
from divnorm.networks.weights import save_tensors
from divnorm.nn.architecture import DivisivePath
from divnorm.results.record import (
    HISTORY,
    LOCK,
    MEASUREMENTS,
    PREDICTIONS,
    STARTED,
    DataFacts,
    Record,
    Start,
    check_fingerprint,
    check_not_orphaned,
    is_finished,
    read_start,
    weights_name,
    write_record,
)
from divnorm.results.run import Run
from divnorm.results.version import made_by
from divnorm.train import progress
from divnorm.train.loop import Loop
from divnorm.train.resume import discard_state
from divnorm.train.stopping import stop_requests
from divnorm.train.trainer import Score, Trainer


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
    with FileLock(run.folder / LOCK), stop_requests() as stop:
        if is_finished(run.folder):
            return
        check_not_orphaned(run.folder)
        start = read_start(run.folder)
        if start and start.hardware["device"] == "cpu":
            threads = start.hardware["threads"]  # sums are split among threads, so their number shows in the weights
        where = hardware.set_up(device, threads)
        precision = hardware.choose_precision(start.precision if start else run.recipe.precision, where)
        hardware.use_precision(precision)
        if where.type == "cpu":
            hardware.keep_freed_memory()

        packed = on_node(packed, node_dir) if node_dir else packed
        resize = run.recipe.validation_resize
        data, validation = (Batches(packed, split, where, resize=resize) for split in ("train", "validation"))
        if start:
            check_fingerprint(run.folder, start.data.fingerprint, packed, data.manifest.fingerprint)
        trainer = Trainer(run.recipe, run.seed, data, precision, divisive_path, cuda_graph=cuda_graph)
        start = start or _describe_start(run, trainer, layer_code)
        shutil.rmtree(run.folder / MEASUREMENTS, ignore_errors=True)  # any there are belong to other weights
        write_json(run.folder / STARTED, start.model_dump(mode="json"))

        progress.log.info("%s: %s, %s", run.label, precision, hardware.describe(where))
        workers = threads - 1 if where.type == "cuda" else 0  # on a CPU the steps need the cores
        loop = Loop(trainer, validation, run.folder, run.label, keep_epochs, save_every_seconds, stop, workers)
        _finish(loop, start, loop.run())


def _describe_start(run: Run, trainer: Trainer, layer_code: str | None) -> Start:
    manifest = trainer.data.manifest
    data = DataFacts(
        generated=run.recipe.data.dataset.generated,
        source=manifest.source and short_hash(manifest.source),
        training_images=manifest.splits["train"].images,
        validation_images=manifest.splits["validation"].images,
        **manifest.model_dump(include={"fingerprint", "classes", "mean", "std"}),
    )
    versions = {name: version(name) for name in ("numpy", "pillow")} | {"divnorm": __version__}
    return Start(
        model=run.model,
        seed=run.seed,
        settings=run.recipe,
        data=data,
        layer_code=layer_code,
        precision=trainer.precision,
        divisive_path=trainer.divisive_path,
        hardware=hardware.describe(trainer.device),
        versions={"python": platform.python_version(), "torch": str(torch.__version__), **versions},
        commit=made_by()["commit"],
        started=_now(),
    )


def _finish(loop: Loop, start: Start, score: Score | None) -> None:
    position = loop.position
    record = Record(
        **dict(start),
        **(_store_results(loop, start, score) if score else {"status": "diverged"}),
        epochs_completed=position.epoch - 1,
        resumed_on=position.resumed_on,
        seconds=position.epoch_seconds + sum(row["seconds"] or 0 for row in position.history),
        finished=_now(),
    )
    kept = [loop.folder / name for name in (HISTORY, PREDICTIONS, weights_name())] + sorted(loop.folder.glob("epoch*"))
    record.files = {path.name: checksum(path) for path in kept if path.exists()}
    write_record(loop.folder, record)
    progress.say(loop.label, record.status.replace("_", " "))
    discard_state(loop.folder)
    (loop.folder / STARTED).unlink()


def _store_results(loop: Loop, start: Start, score: Score) -> dict[str, Any]:
    save_tensors(loop.folder / weights_name(), loop.trainer.model.state_dict())
    pairs = enumerate(zip(loop.validation.packed.labels, score.predictions, strict=True))
    rows = [{"image": image, "label": label, "prediction": prediction} for image, (label, prediction) in pairs]
    write_rows(loop.folder / PREDICTIONS, rows)
    results = {
        "status": "learned" if score.accuracy >= 2 * 100 / len(start.data.classes) else "failed_to_learn",
        "validation_accuracy": score.accuracy,
        "training_accuracy": loop.position.history[-1]["training_accuracy"],
        "probe": loop.probe(),
        "likeness_to_initial_filters": loop.trainer.likeness_to_initial_filters(),
    }
    if start.settings.network.layout == "cifar100":
        results["validation_accuracy_augmented"] = loop.trainer.score(loop.validation, augmented=True).accuracy
    return results


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
