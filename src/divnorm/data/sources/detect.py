"""Finding out which layout a source has."""

from pathlib import Path

from divnorm.data.pictures import Source
from divnorm.data.sources import cifar, folders, ilsvrc, parquet
from divnorm.data.sources.archives import unpack
from divnorm.errors import UserError


def open_source(path: Path, scratch: Path) -> Source:
    """Read a folder, or an archive after unpacking it into `scratch`."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    folder = path if path.is_dir() else unpack(path, scratch)
    # Archives and clones wrap the data in a folder or two.
    for _ in range(3):
        for layout in (parquet, cifar, ilsvrc, folders):
            if layout.matches(folder):
                source: Source = layout.read(folder)
                return source
        inner = [entry for entry in folders.visible(folder) if entry.is_dir()]
        if len(inner) != 1:
            break
        folder = inner[0]
    raise UserError(
        f"{path} holds no data set in a known layout: class folders under train/ and val/, "
        "train*.parquet and test*.parquet, CIFAR-100's train, test and meta files, or ImageNet's tars."
    )
