"""What a packed data set says about itself. Light enough for the Snakefile."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from divnorm.files import read_versioned

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Split = Literal["train", "validation"]
SPLITS: tuple[Split, ...] = ("train", "validation")


class SplitSummary(BaseModel):
    images: int
    pixel_sum: int
    shards: list[str]
    skipped: list[str] = []  # what was wrong with each image that was left out


class SourceLook(BaseModel):
    """How a source looked, without its content."""

    place: str
    stamps: dict[str, str]  # by path: the time of each folder, and the time and size of each table, tar or list
    listing: str | None  # stands for the names, sizes and times of all the files that the images are read from


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    fingerprint: str
    encoding: Literal["raw", "file"]
    classes: list[str]
    mean: list[float]
    std: list[float]
    splits: dict[Split, SplitSummary]
    source: str | None
    checksums: dict[str, str] = {}  # by file; none in a set that was packed before they were kept
    made_by: dict[str, str | None] = {}
    source_look: SourceLook | None = None
    classes_in_source_order: list[str] | None = None

    def files(self) -> list[str]:
        return [name for split, summary in self.splits.items() for name in (index_name(split), *summary.shards)]


def read_manifest(folder: Path) -> Manifest | None:
    """None if nothing is packed there, or if a purge of old files has taken some of it."""
    if not (folder / MANIFEST).exists():
        return None
    manifest = Manifest.model_validate(read_versioned(folder / MANIFEST, FORMAT_VERSION))
    return manifest if all((folder / name).exists() for name in manifest.files()) else None


def index_name(split: Split) -> str:
    return f"{split}-index.arrow"
