"""What a run writes about itself when it begins and when it ends."""

import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from divnorm import __version__, hardware
from divnorm.data.images import Images
from divnorm.files import checksum, short_hash, write_rows
from divnorm.results.plan import Run
from divnorm.results.record import HISTORY, PREDICTIONS, DataFacts, Record, Start, weights_name, write_record
from divnorm.results.version import made_by


def describe_start(run: Run, images: Images, **facts: Any) -> Start:
    manifest = images.manifest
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
        hardware=hardware.describe(images.device),
        versions={"python": platform.python_version(), "torch": str(torch.__version__), **versions},
        commit=made_by()["commit"],
        started=_now(),
        **facts,
    )


def write_predictions(folder: Path, labels: Iterable[int], predictions: Iterable[int]) -> None:
    pairs = enumerate(zip(labels, predictions, strict=True))
    rows = [{"image": image, "label": label, "prediction": prediction} for image, (label, prediction) in pairs]
    write_rows(folder / PREDICTIONS, rows)


def finish(folder: Path, start: Start, **results: Any) -> Record:
    """Writes run.json, with the checksums of the other files."""
    kept = [folder / name for name in (HISTORY, PREDICTIONS, weights_name())] + sorted(folder.glob("epoch*"))
    files = {path.name: checksum(path) for path in kept if path.exists()}
    write_record(folder, record := Record(**dict(start), **results, files=files, finished=_now()))
    return record


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
