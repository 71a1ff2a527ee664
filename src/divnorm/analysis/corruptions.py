"""Corrupting images with torchvision's transforms."""

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from divnorm.analysis.corruption_levels import blur_radius, jpeg_settings


def corrupt(images: Tensor, corruption: str, strength: float, seed: int) -> Tensor:
    """`images` are (N, 3, S, S) in [0, 1], on the CPU. The result is rounded to 8 bits, as a stored image is."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        # Noise is drawn in the order of memory.
        return _bytes(_TRANSFORMS[corruption](images.contiguous(), strength)) / 255


def _noise(images: Tensor, sigma: float) -> Tensor:
    noisy: Tensor = transforms.gaussian_noise(images, sigma=sigma)
    return noisy


def _blur(images: Tensor, sigma: float) -> Tensor:
    width = 2 * blur_radius(sigma) + 1
    for kernel in ([width, 1], [1, width]):  # the same as one square kernel, and far quicker
        images = transforms.gaussian_blur(images, kernel, [sigma, sigma])
    return images


def _jpeg(images: Tensor, strength: float) -> Tensor:
    quality, factor = jpeg_settings(strength)
    # As Pillow's images, since torchvision's own codec is deprecated.
    pictures = map(transforms.to_pil_image, _bytes(0.5 + factor * (images - 0.5)))
    decoded = torch.stack([transforms.pil_to_tensor(transforms.jpeg(each, quality)) for each in pictures]) / 255
    return 0.5 + (decoded - 0.5) / factor


def _bytes(images: Tensor) -> Tensor:
    return (255 * images).round_().clamp_(0, 255).to(torch.uint8)


_TRANSFORMS = {
    "noise": _noise,
    "blur": _blur,
    "contrast": transforms.adjust_contrast,
    "brightness": transforms.adjust_brightness,
    "jpeg": _jpeg,
}
