"""How strong each corruption is. Figures use this too, so it needs no torch."""

import math

# By the images' side, levels 1 to 5. They run from a slight loss of accuracy to near chance.
LEVELS: dict[int, dict[str, tuple[float, ...]]] = {
    32: {
        "noise": (0.02, 0.05, 0.1, 0.2, 0.5),
        "blur": (0.6, 1.2, 2.5, 5, 10),
        "contrast": (0.8, 0.5, 0.3, 0.1, 0.02),
        "brightness": (1.2, 1.6, 2.5, 5, 32),
        "jpeg": (50, 15, 5, 1, 0.15),
    },
    224: {
        "noise": (0.05, 0.1, 0.2, 0.4, 0.8),
        "blur": (1.5, 3, 6, 12, 24),
        "contrast": (0.6, 0.3, 0.1, 0.03, 0.003),
        "brightness": (1.5, 3, 6, 16, 255),
        "jpeg": (15, 5, 1, 0.4, 0.15),
    },
}
MEANINGS = {
    "noise": "σ, for pixels in [0, 1]",
    "blur": "σ in pixels",
    "contrast": "factor",
    "brightness": "factor",
    "jpeg": "quality",
}


def blur_radius(sigma: float) -> int:
    return math.ceil(3 * sigma)


def jpeg_settings(quality: float) -> tuple[int, float]:
    """JPEG's own quality, and the factor by which pixels are drawn toward grey while they are encoded.

    JPEG ends at quality 1, which leaves much to see. Below that, the factor makes its steps coarser still.

    >>> jpeg_settings(50), jpeg_settings(0.25)
    ((50, 1), (1, 0.25))
    """
    return max(round(quality), 1), min(quality, 1)
