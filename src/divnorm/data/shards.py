"""Packing one shard. A finished one leaves a summary, by which an interrupted packing knows it."""

import hashlib
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save

from divnorm.data.catalog import DataSpec
from divnorm.data.pictures import Part, Picture, UnreadableImage, with_short_side
from divnorm.errors import UserError
from divnorm.files import atomic, short_hash

SOURCE_BYTES_PER_SHARD = 2 * 10**9
IMAGES_PER_BATCH = 1000  # what is held in memory while a shard is written
SCHEMA = pa.schema([("image", pa.large_binary())])


@dataclass(frozen=True)
class Summary:
    digests: np.ndarray  # (N, 16) bytes, of the source's decoded pixels
    labels: np.ndarray
    histogram: np.ndarray  # (3, 256), of the packed pixels before compression
    unreadable: list[str]


@dataclass(frozen=True)
class Shard:
    path: Path
    spec: DataSpec
    classes: int
    parts: list[Part]

    @property
    def summary_path(self) -> Path:
        return self.path.with_suffix(".summary")

    def pack(self) -> Summary:
        signature = short_hash([part.signature for part in self.parts])
        if not (self.path.exists() and self.summary_path.exists() and self._read()[0] == signature):
            self.summary_path.unlink(missing_ok=True)
            summary = self._write_images()
            arrays = {"digests": summary.digests, "labels": summary.labels, "histogram": summary.histogram}
            with atomic(self.summary_path) as temporary:
                temporary.write_bytes(
                    save(arrays, {"signature": signature, "unreadable": json.dumps(summary.unreadable)})
                )
        return self._read()[1]

    def _read(self) -> tuple[str, Summary]:
        with safe_open(self.summary_path, "numpy") as stored:
            digests, labels, histogram = (stored.get_tensor(name) for name in ("digests", "labels", "histogram"))
            facts = stored.metadata()
        return facts["signature"], Summary(digests, labels, histogram, json.loads(facts["unreadable"]))

    def _write_images(self) -> Summary:
        digests, labels, histogram, unreadable = bytearray(), [], np.zeros(3 * 256, np.int64), []

        def stored() -> Iterator[bytes]:
            for picture in (picture for part in self.parts for picture in part.read()):
                if not 0 <= picture.label < self.classes:
                    raise UserError(
                        f"{picture.origin} has label {picture.label}, but there are {self.classes} classes."
                    )
                try:
                    image = picture.decode()
                except UnreadableImage as error:
                    unreadable.append(str(error))
                    continue
                digests.extend(hashlib.sha256(b"%d,%d," % image.size + image.tobytes()).digest()[:16])
                labels.append(picture.label)
                image, content = _encode(self.spec, picture, image)
                np.add(histogram, image.histogram(), out=histogram)
                yield content

        images = stored()
        with atomic(self.path) as temporary, temporary.open("wb") as file, pa.ipc.new_file(file, SCHEMA) as writer:
            while batch := list(islice(images, IMAGES_PER_BATCH)):
                writer.write_batch(pa.record_batch([batch], schema=SCHEMA))
        rows = np.frombuffer(digests, np.uint8).reshape(-1, 16)
        return Summary(rows, np.array(labels, np.int32), histogram.reshape(3, 256), unreadable)


def grouped(parts: list[Part]) -> list[list[Part]]:
    """Consecutive parts, enough for a shard each."""
    groups: list[list[Part]] = [[]]
    size = 0
    for part in parts:
        if size >= SOURCE_BYTES_PER_SHARD:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += part.size
    return groups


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
