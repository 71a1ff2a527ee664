"""Generated data: each class is one shape filled with one texture, in random colours and places."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from divnorm.data.pictures import Picture, Pixels, Source, chunk_of

Grid = NDArray[np.float32]
Pattern = Callable[[Grid, Grid], NDArray[np.bool_]]

# Inside or outside, on coordinates in which the shape reaches to about 1.
SHAPES: dict[str, Pattern] = {
    "bar": lambda x, y: (abs(x) < 1) & (abs(y) < 0.45),
    "cross": lambda x, y: (np.minimum(abs(x), abs(y)) < 0.35) & (np.maximum(abs(x), abs(y)) < 1),
    "diamond": lambda x, y: abs(x) + abs(y) < 1.1,
    "disc": lambda x, y: x**2 + y**2 < 1,
    "pillar": lambda x, y: (abs(x) < 0.45) & (abs(y) < 1),
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.75) < 0.28,
    "square": lambda x, y: np.maximum(abs(x), abs(y)) < 0.9,
    "triangle": lambda x, y: (y < 0.9) & (2 * abs(x) < y + 1.1),
}
# Light or dark, on phases in radians. Each looks the same in a mirror, since training flips images.
TEXTURES: list[Pattern] = [
    lambda u, v: np.sin(u) > 0,
    lambda u, v: np.sin(2 * u) * np.sin(2 * v) > 0,
    lambda u, v: np.sin(2 * v) > 0,
    lambda u, v: np.sin(u) + np.sin(v) > 0.8,
    lambda u, v: np.sin(v) > 0,
    lambda u, v: np.sin(2 * u) > 0,
    lambda u, v: np.sin(u) * np.sin(v) > 0,
    lambda u, v: np.sin(u) + np.sin(v) > -9,
]
CLASSES = list(SHAPES)


def draw(shape: int, texture: int, size: int, rng: np.random.Generator) -> Pixels:
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    x, y = np.meshgrid(axis, axis)
    shift_x, shift_y = rng.uniform(-0.15, 0.15, 2).tolist()
    radius = rng.uniform(0.65, 0.85)
    inside = SHAPES[CLASSES[shape]]((x - shift_x) / radius, (y - shift_y) / radius)

    cycles = 4 if size < 64 else 8
    phase_x, phase_y = rng.uniform(0, 2 * np.pi, 2).tolist()
    light = TEXTURES[texture](np.pi * cycles * x + phase_x, np.pi * cycles * y + phase_y)

    background, dark, bright = rng.uniform(90, 130, 3), rng.uniform(0, 60, 3), rng.uniform(170, 255, 3)
    palette = np.array([background, dark, bright], dtype=np.int16)
    noisy = palette[inside * (1 + light)] + rng.integers(-10, 11, (size, size, 3), dtype=np.int16)
    return noisy.clip(0, 255).astype(np.uint8)


def generate(size: int, per_class: int) -> Source:
    train, validation = partial(_pictures, size, per_class, 0), partial(_pictures, size, per_class // 4, 1)
    return Source(CLASSES, {"train": [chunk_of([], train)], "validation": [chunk_of([], validation)]})


def _pictures(size: int, per_class: int, stream: int) -> Iterator[Picture]:
    for label, name in enumerate(CLASSES):
        for number in range(per_class):
            rng = np.random.default_rng([stream, label, number])
            yield Picture(f"generated {name} {number}", label, draw(label, label, size, rng))


def cue_conflicts(size: int, per_pair: int = 2) -> Iterator[tuple[str, str, Picture]]:
    """Each shape with each class's texture: the shape's class, the texture's class, and the picture."""
    for shape, texture, number in itertools.product(range(len(CLASSES)), range(len(CLASSES)), range(per_pair)):
        pixels = draw(shape, texture, size, np.random.default_rng([2, shape, texture, number]))
        name = f"generated-{CLASSES[shape]}{number}-{CLASSES[texture]}"
        yield CLASSES[shape], CLASSES[texture], Picture(name, shape, pixels)
