"""Pictures as sources hand them over, and decoding them."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from divnorm.errors import UserError
from divnorm.files import short_hash
from divnorm.results.manifest import Split

Pixels = NDArray[np.uint8]
LONGEST_SIDE = 65_500  # the most that JPEG stores
LONGEST_RATIO = 200  # of the sides. Such an image takes 50 MB once its short side is 256.
_TIFF_SUBFILE_TYPE = 254  # a tag, whose lowest bit marks a preview
_TO_8_BITS = "Scale it to 8 bits"


class UnreadableImage(UserError):
    pass


@dataclass(frozen=True)
class Picture:
    origin: str  # for error messages
    label: int
    content: bytes | Pixels  # an image file, or (H, W, 3) pixels

    def size(self) -> tuple[int, int]:
        """Width and height, without decoding."""
        with self._opened() as image:
            return image.size

    def decode(self) -> Image.Image:
        """As 8-bit RGB. An image that would not arrive as it looks is refused."""
        with self._opened() as image:
            if problem := _problem_in_header(image):
                raise UnreadableImage(f"{self.origin} {problem}")
            is_deep = _is_deep(image)
            converted = _as_rgb(image)
            if is_deep and np.asarray(image).max() > 0 and np.asarray(converted).max() < 16:
                raise UnreadableImage(
                    f"{self.origin} uses at most 12 of its 16 bits, and would turn black. {_TO_8_BITS}"
                )
            if image.has_transparency_data and _is_flat(converted) and not _is_flat(image.convert("RGBA")):
                raise UnreadableImage(f"{self.origin} is blank but for its transparency. Give it a background")
            return converted

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            content = self.content
            yield Image.open(io.BytesIO(content)) if isinstance(content, bytes) else Image.fromarray(content)
        except (UnreadableImage, MemoryError):
            raise
        except UnidentifiedImageError as error:
            raise UnreadableImage(f"{self.origin} is not an image that Pillow can read") from error
        except Image.DecompressionBombError as error:
            raise UnreadableImage(f"{self.origin} is too large: {error}") from error
        except Exception as error:  # each of Pillow's readers fails in its own way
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
    """A packed image file as 8-bit RGB."""
    return _as_rgb(Image.open(io.BytesIO(content)))


def _as_rgb(image: Image.Image) -> Image.Image:
    if _is_16_bit_grey(image):
        # Pillow's own conversion clips at 255 instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image.convert("RGB")


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")


def _is_deep(image: Image.Image) -> bool:
    """Ask before the pixels are loaded: Pillow cuts colours to 8 bits, and then forgets that they had 16."""
    return _is_16_bit_grey(image) or any(re.search(";16[BLN]", str(tile)) for tile in getattr(image, "tile", ()))


def _is_flat(image: Image.Image) -> bool:
    return image.getcolors(maxcolors=1) is not None


def _problem_in_header(image: Image.Image) -> str | None:
    if max(image.size) > min(LONGEST_SIDE, LONGEST_RATIO * min(image.size)):
        return (
            f"is {image.width:,} x {image.height:,} pixels. A side may be at most {LONGEST_SIDE:,} pixels long, "
            f"and {LONGEST_RATIO} times as long as the other"
        )
    if image.mode in ("I", "F") and not _is_16_bit_grey(image):
        return f"holds signed, 32-bit or floating-point numbers, and does not say which is white. {_TO_8_BITS}"
    if getattr(image, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE, 0) & 1:
        return "shows Pillow only a preview, as a camera's raw files do"
    return None


def without_far_ends(image: Image.Image) -> Image.Image:
    """The middle of an image whose sides differ more than packing allows. Others stay as they are."""
    left, top = (max(0, side - LONGEST_RATIO * min(image.size)) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top)) if left or top else image


def with_short_side(image: Image.Image, side: int) -> Image.Image:
    width, height = image.size
    short = min(width, height)
    return image.resize((width * side // short, height * side // short), Image.Resampling.BILINEAR)
