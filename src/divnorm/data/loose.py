"""Images that belong to no study, packed for one measurement."""

from functools import partial
from pathlib import Path

from divnorm.data.layouts import class_folders
from divnorm.data.layouts.find import matches_in, open_source
from divnorm.data.layouts.listing import TRAIN_NAMES, present, subfolders
from divnorm.data.pack import write_packed
from divnorm.data.pictures import Chunk, Source
from divnorm.errors import UserError
from divnorm.results.manifest import Split, read_manifest
from divnorm.spec.datasets import DataSpec
from divnorm.spec.recipe_sections import Packing


def packed_split(path: Path, split: Split, side: int | None, scratch: Path) -> Path:
    """Packed as a study would, to give the workflow's numbers."""
    if path.is_dir() and (manifest := read_manifest(path)):
        if side and (side == 32) != (manifest.encoding == "raw"):
            raise UserError(
                f"The images in {path} were not packed for a size of {side}. Give the path of the original images."
            )
        return path
    source = _open(present(path), split, scratch / "unpacked")
    side = side or _side_of(source.splits[split], path)
    packing = Packing().model_dump(include={"short_side", "jpeg_quality"}) if side > 32 else {}
    write_packed(DataSpec(name=path.name, side=side, **packing), source, path, scratch / "packed", 1, False)
    return scratch / "packed"


def _side_of(chunks: list[Chunk], path: Path) -> int:
    """32 if all images are 32 x 32. A few icons among photographs change nothing; the reverse is a doubt."""
    is_small = [picture.size() == (32, 32) for chunk in chunks for picture in chunk.read()]
    if all(is_small):
        return 32
    if 2 * sum(is_small) > len(is_small):
        raise UserError(f"Most images in {path} are 32 x 32 pixels, but not all. Give size=32 or size=224.")
    return 224


def _open(path: Path, split: Split, scratch: Path) -> Source:
    """A folder without splits serves as either."""
    inner = subfolders(path) if path.is_dir() and path.name.lower() not in TRAIN_NAMES else []
    if path.is_file() or any(map(partial(matches_in, photos=True), [path, *inner])):
        source = open_source(path, scratch)
        return Source(source.classes, {split: source.splits[split]})
    classes = class_folders.classes_in(path) if subfolders(path) else {path.name: path}
    return Source(list(classes), {split: class_folders.reader(classes).chunks()})
