"""The data sets that a study can use. Which part each plays in the paper is the study's choice."""

from dataclasses import dataclass
from pathlib import Path

from divnorm.files import short_hash
from divnorm.spec.fields import Section


@dataclass(frozen=True)
class Dataset:
    title: str
    side: int  # of the images that a network is given, in pixels
    full_size: tuple[int, int, int] | None = None  # classes, training images, validation images
    generated: bool = False

    @property
    def photos(self) -> bool:
        """Whether the images are of any size, and have to be resized and cropped."""
        return self.side > 32


BLURRED = "imagenet_blurred"
DATASETS = {
    "cifar100": Dataset("CIFAR-100", 32, (100, 50_000, 10_000)),
    "cifar10": Dataset("CIFAR-10", 32, (10, 50_000, 10_000)),
    "imagenet": Dataset("ImageNet", 224, (1000, 1_281_167, 50_000)),
    BLURRED: Dataset("ImageNet with blurred faces", 224, (1000, 1_281_066, 49_997)),
    "imagenette": Dataset("Imagenette", 224, (10, 9469, 3925)),
    "shapes32": Dataset("generated shapes, 32 pixels", 32, generated=True),
    "shapes224": Dataset("generated shapes, 224 pixels", 224, generated=True),
}
# Raise it when the generated pictures change, so that they get new folders and new runs.
GENERATOR_VERSION = 1


def size_in_words(size: tuple[int, ...]) -> str:
    return "{:,} classes, {:,} training and {:,} validation images".format(*size)


class DataSpec(Section):
    """A data set and the settings that change its packed pixels."""

    name: str
    side: int | None = None  # of a user's own data set
    short_side: int | None = None
    jpeg_quality: int | None = None
    per_class: int | None = None
    generator_version: int | None = None

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.name, self.side) if self.side else DATASETS[self.name]

    def folder(self, data_dir: Path) -> Path:
        return data_dir / f"{self.name}-{short_hash(self.model_dump(exclude_defaults=True))}"
