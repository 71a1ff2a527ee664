"""Pictures as sources hand them over, and decoding them."""

import io
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from divnorm.errors import UserError
from divnorm.files import short_hash
from divnorm.results.manifest import Split

Pixels = NDArray[np.uint8]


class UnreadableImage(UserError):
    pass


@dataclass(frozen=True)
class Picture:
    origin: str  # for error messages
    label: int
    content: bytes | Pixels  # an image file, or (H, W, 3) pixels

    def decode(self) -> Image.Image:
        if not isinstance(self.content, bytes):
            return Image.fromarray(self.content)
        try:
            return decode(self.content)
        except UnidentifiedImageError as error:
            raise UnreadableImage(f"{self.origin} is not an image") from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise UnreadableImage(f"{self.origin} is damaged: {error}") from error


@dataclass(frozen=True)
class Chunk:
    """Some of a split's pictures, which can be read without the others."""

    read: Callable[[], Iterable[Picture]]
    size: int  # bytes in the source
    signature: str  # changes if the pictures or their labels do


@dataclass(frozen=True)
class Source:
    classes: list[str]
    splits: dict[Split, list[Chunk]]


def chunk_of(
    files: Iterable[Path | os.DirEntry[str]],
    read: Callable[[], Iterable[Picture]],
    *,
    share: int | None = None,
    detail: object = None,
) -> Chunk:
    """A chunk that is read from these files, or from a `share` of their bytes that `detail` identifies."""
    facts = [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files]
    return Chunk(read, sum(size for _, size, _ in facts) if share is None else share, short_hash([facts, detail]))


def decode(content: bytes) -> Image.Image:
    """Any image file as 8-bit RGB."""
    image: Image.Image = Image.open(io.BytesIO(content))
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255 instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image.convert("RGB")


def with_short_side(image: Image.Image, side: int) -> Image.Image:
    width, height = image.size
    short = min(width, height)
    return image.resize((width * side // short, height * side // short), Image.Resampling.BILINEAR)
