"""A generated picture under each corruption. Figures have no torch, so these repeat what torchvision does."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from divnorm.analysis.arrays import Floats
from divnorm.analysis.corruption_levels import blur_radius, jpeg_settings

LUMINANCE = (0.2989, 0.587, 0.114)


def generated_picture(side: int) -> Floats:
    """A striped house under the sun, as (side, side, 3) in [0, 1]."""
    y, x = (np.mgrid[:side, :side] + 0.5) / side
    walls = (abs(x - 0.4) < 0.24) & (abs(y - 0.66) < 0.19)
    parts = [
        (y > 0.72, (0.15, 0.4, 0.12)),
        (np.hypot(x - 0.8, y - 0.2) < 0.12, (0.95, 0.8, 0.2)),
        (walls, (0.75, 0.65, 0.5)),
        (walls & (np.sin(16 * np.pi * y) > 0), (0.5, 0.4, 0.3)),
        ((y < 0.47) & (abs(x - 0.4) < 1.2 * (y - 0.2)), (0.55, 0.12, 0.08)),
        (walls & (abs(x - 0.4) < 0.06) & (y > 0.62), (0.06, 0.04, 0.03)),
    ]
    picture: Floats = np.add((0.2, 0.35, 0.65), 0.3 * y[..., None])
    for inside, colour in parts:
        picture[inside] = colour
    return _bytes(picture) / 255


def corrupted(picture: Floats, corruption: str, strength: float) -> Floats:
    match corruption:
        case "noise":
            picture = picture + np.random.default_rng(0).normal(0, strength, picture.shape)
        case "blur":
            picture = gaussian_filter(picture, strength, mode="mirror", radius=blur_radius(strength), axes=(0, 1))
        case "contrast":
            picture = strength * picture + (1 - strength) * (picture @ LUMINANCE).mean()
        case "brightness":
            picture = strength * picture
        case "jpeg":
            (quality, factor), file = jpeg_settings(strength), io.BytesIO()
            Image.fromarray(_bytes(0.5 + factor * (picture - 0.5))).save(file, "JPEG", quality=quality)
            picture = 0.5 + (np.asarray(Image.open(file)) / 255 - 0.5) / factor
    return _bytes(picture) / 255


def _bytes(picture: Floats) -> np.ndarray:
    return np.round(255 * picture.clip(0, 1)).astype(np.uint8)
