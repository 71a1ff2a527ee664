"""From the path that a user named to a data set: for packing it, or only to look."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from divnorm.data.pictures import Source
from divnorm.data.sources import splits, tar_shards
from divnorm.data.sources.archives import ARCHIVES, unpack
from divnorm.data.sources.choose import choose
from divnorm.data.sources.class_tars import holds_class_tars
from divnorm.data.sources.found import Found, first_usable, is_quick
from divnorm.data.sources.listing import TRAIN_NAMES, VALIDATION_NAMES, entries, leads_nowhere, present, some
from divnorm.data.sources.search import offers_in
from divnorm.data.sources.sharded import prefix_of
from divnorm.errors import UserError
from divnorm.spec.datasets import DataSpec


@dataclass(frozen=True)
class Survey:
    """What can be told of a source without packing it. None stands for what cannot."""

    place: Path
    layout: str
    classes: list[str] | None = None
    training_images: int | None = None
    validation_images: int | None = None
    lost: tuple[str, ...] = ()  # images that are links to nowhere


def open_source(path: Path, scratch: Path, spec: DataSpec | None = None) -> Source:
    """An archive is first unpacked into `scratch`. `spec` tells the data set from others beside it."""
    place, found = _locate(path, spec)
    return (found or _in_archive(place, scratch, spec)).source()


def survey(path: Path, spec: DataSpec) -> Survey:
    place, found = _locate(path, spec)
    if not found and not is_quick([place]):
        return Survey(place, "an archive")
    with tempfile.TemporaryDirectory() as scratch:
        found = found or _in_archive(place, Path(scratch), spec)
        train, validation = found.train.count(), found.validation.count()
        classes = None if found.classes_are_slow else sorted(found.classes())
        return Survey(place, found.layout, classes, train.images, validation.images, train.lost + validation.lost)


def _in_archive(archive: Path, scratch: Path, spec: DataSpec | None) -> Found:
    """Kaggle wraps archives in archives."""
    folder = unpack(archive, scratch / archive.name)
    try:
        place, found = _locate(folder, spec)
    except UserError as error:
        raise UserError(str(error).replace(str(folder), str(archive))) from error
    return found or _in_archive(place, folder / ".inner", spec)


def _locate(path: Path, spec: DataSpec | None) -> tuple[Path, Found | None]:
    """A folder and what it holds, or an archive."""
    if not present(path).is_dir():
        found = _set_of(path, spec)
        return path.parent if found else path, found
    candidate = choose(path, spec)
    if candidate is None and path.name.lower() in TRAIN_NAMES:
        return _locate(path.parent, spec)
    if candidate is None:
        inside = (entry.name + " (a link that leads nowhere)" * leads_nowhere(entry) for entry in entries(path))
        raise UserError(
            f"{path} holds no data set in a known layout, such as class folders under train/ and val/, the official "
            f"downloads, Hugging Face's files or WebDataset shards. It holds: {some(inside)}."
        )
    if isinstance(candidate.opened, UserError):
        raise candidate.opened
    return candidate.place, candidate.opened


def _set_of(file: Path, spec: DataSpec | None) -> Found | None:
    """The data set that this file is one piece of. None for an archive, which may hold a whole one."""
    name = file.name.lower()
    if (is_training := holds_class_tars(file)) or name.startswith(("ilsvrc2012_img_", "ilsvrc2012_devkit")):
        return splits.offer_of(file, is_training=is_training).open()
    prefix, folder, is_archive = prefix_of(name), file.parent, name.endswith(ARCHIVES)
    is_shard = bool(re.search(r"(\d|_images)\.t(ar|gz)", name))
    if folder.name.lower() in TRAIN_NAMES + VALIDATION_NAMES and (is_shard or not is_archive):
        prefix, folder = "", folder.parent
    if name.endswith(".zip") or (prefix is None and name not in ("train", "test", "meta")):
        return None
    offers = tar_shards.offers(folder) if is_archive else offers_in(folder, photos=bool(spec and spec.dataset.photos))
    attempts = [offer.open for offer in offers if offer.prefix == (prefix or "")]
    # `train_and_test.tar` is named for a split too, and is whole.
    with suppress(*([UserError] if is_archive and not is_shard else [])):
        return first_usable(attempts) if attempts else None
    return None
