"""Pictures as sources hand them over, and decoding them."""

import io
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from divnorm.data.manifest import Split
from divnorm.errors import UserError

Pixels = NDArray[np.uint8]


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
            raise UserError(f"{self.origin} is not an image. Replace or remove it.") from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise UserError(f"Cannot read the image {self.origin}: {error}. Replace or remove it.") from error


@dataclass(frozen=True)
class Source:
    classes: list[str]
    splits: dict[Split, Iterable[Picture]]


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
