"""Decoding a packed photograph for training: the same pixels as `pictures.decode`, in little over half the time."""

import io
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image

from divnorm.data.pictures import Pixels, decode


def size_of(content: bytes) -> tuple[int, int]:
    """Height and width."""
    with suppress(ValueError):
        return simplejpeg.decode_jpeg_header(content)[:2]
    return Image.open(io.BytesIO(content)).size[::-1]


def pixels_of(content: bytes) -> Pixels:
    """Only a set that keeps its originals holds anything but plain JPEG, such as PNG, CMYK or a flawed file."""
    with suppress(ValueError):
        if simplejpeg.decode_jpeg_header(content)[2] in ("YCbCr", "Gray"):
            return simplejpeg.decode_jpeg(content)
    return np.asarray(decode(content))
