"""Writing a packed data set. docs/formats.md describes the files."""

import hashlib
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock
from PIL import Image

from divnorm.data.catalog import DataSpec
from divnorm.data.manifest import MANIFEST, SPLITS, Manifest, Split, SplitSummary, index_name, read_manifest
from divnorm.data.pictures import Picture, Source, with_short_side
from divnorm.data.sources.detect import open_source
from divnorm.data.sources.shapes import generate
from divnorm.errors import UserError
from divnorm.files import atomic, write_json
from divnorm.nn.architecture import LAYOUTS

IMAGES_PER_SHARD = 50_000
IMAGES_PER_BATCH = 1000  # what is held in memory while a shard is written
SHARD_SCHEMA = pa.schema([("image", pa.large_binary())])


def pack(spec: DataSpec, source_path: Path | None, folder: Path) -> Manifest:
    """Pack the source into `folder`, unless that is done already. The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = folder.with_name(f".{folder.name}.packing")
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if manifest := read_manifest(folder):
            return manifest
        shutil.rmtree(staging, ignore_errors=True)
        try:
            (staging / "packed").mkdir(parents=True)
            source = _open(spec, source_path, staging / "unpacked")
            manifest = _write(spec, source, source_path, staging / "packed")
            shutil.rmtree(folder, ignore_errors=True)  # whatever a purge left
            (staging / "packed").rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return manifest


def _open(spec: DataSpec, source_path: Path | None, scratch: Path) -> Source:
    if spec.per_class:
        return generate(LAYOUTS[spec.dataset.role].image_size, spec.per_class)
    if source_path is None:
        raise UserError(f"Set sources.{spec.name} to the folder or archive that holds {spec.dataset.title}.")
    return open_source(source_path, scratch)


def _write(spec: DataSpec, source: Source, source_path: Path | None, folder: Path) -> Manifest:
    writers = {split: _SplitWriter(spec, source.classes, folder, split) for split in SPLITS}
    splits = {split: writer.write(source.splits[split]) for split, writer in writers.items()}
    count, total, squares = writers["train"].moments() / 255.0 ** np.arange(3)[:, None]
    mean = total / count
    std = np.sqrt(np.maximum(squares / count - mean**2, 0))
    if std.min() < 1e-6:
        raise UserError(f"A colour channel is the same in every training image of {source_path}.")
    manifest = Manifest(
        name=spec.name,
        fingerprint=hashlib.sha256(b"".join(writer.fingerprint for writer in writers.values())).hexdigest(),
        encoding="raw" if spec.dataset.role == "cifar100" else "file",
        classes=sorted(source.classes),
        mean=mean.tolist(),
        std=std.tolist(),
        splits=splits,
        source=os.path.realpath(source_path) if source_path else None,
    )
    write_json(folder / MANIFEST, manifest.model_dump())
    return manifest


@dataclass
class _SplitWriter:
    """Writes images in the source's order, then an index in an order that depends only on their pixels."""

    spec: DataSpec
    classes: list[str]
    folder: Path
    split: Split
    fingerprint: bytes = b""
    digests: bytearray = field(default_factory=bytearray)
    labels: list[int] = field(default_factory=list)
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(3 * 256, np.int64))

    def write(self, pictures: Iterable[Picture]) -> SplitSummary:
        shards = self._write_shards(self._stored(picture) for picture in pictures)
        if missing := sorted(set(range(len(self.classes))) - set(self.labels)):
            raise UserError(f"The class {self.classes[missing[0]]!r} has no {self.split} images.")
        self._write_index()
        return SplitSummary(images=len(self.labels), pixel_sum=int(self.moments()[1].sum()), shards=shards)

    def moments(self) -> np.ndarray:
        """For each channel: the number of pixels, their sum, and the sum of their squares."""
        return np.arange(256) ** np.arange(3)[:, None] @ self.histogram.reshape(3, 256).T

    def _stored(self, picture: Picture) -> bytes:
        if not 0 <= picture.label < len(self.classes):
            raise UserError(f"{picture.origin} has label {picture.label}, but there are {len(self.classes)} classes.")
        image = picture.decode()
        self.digests += hashlib.sha256(b"%d,%d," % image.size + image.tobytes()).digest()[:16]
        self.labels.append(picture.label)
        image, stored = _encode(self.spec, picture, image)
        self.histogram += image.histogram()
        return stored

    def _write_shards(self, images: Iterator[bytes]) -> list[str]:
        names: list[str] = []
        batches = iter(lambda: list(islice(images, IMAGES_PER_BATCH)), [])
        for first in batches:
            names.append(f"{self.split}-{len(names):05d}.arrow")
            with atomic(self.folder / names[-1]) as path, pa.ipc.new_file(str(path), SHARD_SCHEMA) as shard:
                shard.write_batch(pa.record_batch([first], schema=SHARD_SCHEMA))
                for batch in islice(batches, IMAGES_PER_SHARD // IMAGES_PER_BATCH - 1):
                    shard.write_batch(pa.record_batch([batch], schema=SHARD_SCHEMA))
        return names

    def _write_index(self) -> None:
        rank_by_name = np.argsort(np.argsort(self.classes, kind="stable"))
        labels = rank_by_name[self.labels].astype("<i4")
        digests = np.frombuffer(self.digests, ">u8").reshape(-1, 2)
        order = np.lexsort((labels, digests[:, 1], digests[:, 0]))
        self.fingerprint = hashlib.sha256(digests[order].tobytes() + labels[order].tobytes()).digest()
        index = pa.table({"label": labels[order], "row": order})
        with (
            atomic(self.folder / index_name(self.split)) as path,
            pa.ipc.new_file(str(path), index.schema) as file,
        ):
            file.write_table(index)


def _encode(spec: DataSpec, picture: Picture, image: Image.Image) -> tuple[Image.Image, bytes]:
    """The image at its packed size, and the bytes to store."""
    if spec.dataset.role == "cifar100":
        if image.size != (32, 32):
            raise UserError(f"{picture.origin} is {image.width} x {image.height}; CIFAR-100 images are 32 x 32.")
        return image, image.tobytes()
    if spec.short_side is None and isinstance(picture.content, bytes):
        return image, picture.content
    if spec.short_side and min(image.size) > spec.short_side:
        image = with_short_side(image, spec.short_side)
    stream = io.BytesIO()
    image.save(stream, "JPEG" if spec.short_side else "PNG", quality=spec.jpeg_quality)
    return image, stream.getvalue()
