"""Packing one shard. A finished one leaves a summary, by which an interrupted packing knows it."""

import hashlib
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps
from pydantic import BaseModel

from divnorm.data.pictures import Chunk, Picture, UnreadableImage, with_short_side
from divnorm.errors import UserError
from divnorm.files import atomic, checksum, short_hash, write_json
from divnorm.spec.datasets import DataSpec

SOURCE_BYTES_PER_SHARD = 2 * 10**9
IMAGES_PER_BATCH = 1000  # what is held in memory while a shard is written
# Of each image: a digest of the source's decoded pixels, the label, and a check of the bytes that are stored.
KEY = np.dtype([("digest", "S16"), ("label", "<i4"), ("crc32", "<u4")])
SCHEMA = pa.schema([("image", pa.large_binary())])


class ShardSummary(BaseModel):
    signature: str  # of the chunks
    per_class: list[int]
    histogram: list[int]  # 3 x 256, of the packed pixels before compression
    unreadable: list[str]
    checksums: list[str] = []  # of the shard and its keys


@dataclass(frozen=True)
class Shard:
    path: Path
    spec: DataSpec
    classes: int
    chunks: list[Chunk]

    def pack(self) -> ShardSummary:
        signature = short_hash([KEY.descr, *(chunk.signature for chunk in self.chunks)])
        summary_path = self.path.with_suffix(".json")
        if self.path.exists() and self._keys_path.exists() and summary_path.exists():
            summary = ShardSummary(**json.loads(summary_path.read_bytes()))
            if summary.signature == signature and summary.checksums == self._checksums():
                return summary
        summary_path.unlink(missing_ok=True)
        with atomic(self._keys_path) as temporary, temporary.open("wb") as keys:
            summary = self._write_images(signature, keys)
        summary.checksums = self._checksums()
        write_json(summary_path, summary.model_dump())
        return summary

    def stored_keys(self) -> np.ndarray:
        return np.fromfile(self._keys_path, KEY)

    def _checksums(self) -> list[str]:
        return [checksum(self.path), checksum(self._keys_path)]

    @property
    def _keys_path(self) -> Path:
        return self.path.with_suffix(".keys")

    def _write_images(self, signature: str, keys: BinaryIO) -> ShardSummary:
        per_class, histogram = [0] * self.classes, np.zeros(3 * 256, np.int64)
        unreadable: list[str] = []

        def stored() -> Iterator[bytes]:
            for picture, image in decoded(self.chunks, self.classes, unreadable):
                digest = digest_of(image)
                image, content = encoded(self.spec, picture, image)
                keys.write(np.array((digest, picture.label, zlib.crc32(content)), KEY).tobytes())
                per_class[picture.label] += 1
                np.add(histogram, image.histogram(), out=histogram)
                yield content

        images = stored()
        with atomic(self.path) as temporary, temporary.open("wb") as file, pa.ipc.new_file(file, SCHEMA) as writer:
            while batch := list(islice(images, IMAGES_PER_BATCH)):
                writer.write_batch(pa.record_batch([batch], schema=SCHEMA))
        return ShardSummary(
            signature=signature, per_class=per_class, histogram=histogram.tolist(), unreadable=unreadable
        )


def decoded(chunks: Iterable[Chunk], classes: int, unreadable: list[str]) -> Iterator[tuple[Picture, Image.Image]]:
    """The pictures that can be read. What is wrong with each other one is added to `unreadable`."""
    for picture in (picture for chunk in chunks for picture in chunk.read()):
        if not 0 <= picture.label < classes:
            raise UserError(f"{picture.origin} has label {picture.label}, but there are {classes} classes.")
        try:
            yield picture, picture.decode()
        except UnreadableImage as error:
            unreadable.append(str(error))


def digest_of(image: Image.Image) -> bytes:
    return hashlib.sha256(b"%d,%d," % image.size + image.tobytes()).digest()[:16]


def grouped(chunks: list[Chunk]) -> list[list[Chunk]]:
    """Consecutive chunks, enough for a shard each."""
    groups: list[list[Chunk]] = [[]]
    size = 0
    for chunk in chunks:
        if size >= SOURCE_BYTES_PER_SHARD:
            groups.append([])
            size = 0
        groups[-1].append(chunk)
        size += chunk.size
    return groups


def encoded(spec: DataSpec, picture: Picture, image: Image.Image) -> tuple[Image.Image, bytes]:
    """The image at its packed size, and the bytes to store."""
    if not spec.dataset.photos:
        if spec.side:  # a user's own
            image = ImageOps.fit(image, (32, 32), Image.Resampling.BILINEAR)
        elif image.size != (32, 32):
            raise UserError(
                f"{picture.origin} is {image.width} x {image.height}; {spec.dataset.title} images are 32 x 32."
            )
        return image, image.tobytes()
    if spec.short_side is None and isinstance(picture.content, bytes):
        return image, picture.content
    if spec.short_side and min(image.size) > spec.short_side:
        image = with_short_side(image, spec.short_side)
    stream = io.BytesIO()
    image.save(stream, "JPEG" if spec.short_side else "PNG", quality=spec.jpeg_quality)
    return image, stream.getvalue()
