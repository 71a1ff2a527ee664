"""Every place in and below a folder that looks like a data set."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from divnorm.data.sources import cifar, splits, tables, tar_shards
from divnorm.data.sources.found import Offer
from divnorm.data.sources.listing import TRAIN_NAMES, VALIDATION_NAMES, entries, subfolders

DEEPEST = 6  # as deep as the caches of Hugging Face and Kaggle go
FOLDERS_AT_MOST, SUBFOLDERS_AT_MOST, WRAPPERS_AT_MOST = 2000, 500, 2
_NOT_SEARCHED = (*TRAIN_NAMES, *VALIDATION_NAMES, "ilsvrc2012_img_train", "annotations", "blobs")


def offers_in(folder: Path, *, photos: bool) -> list[Offer]:
    """In order of preference."""
    if not any(re.search("train|ilsvrc|^data$|^data_batch", entry.name.lower()) for entry in entries(folder)):
        return []  # without listing it again for each layout
    found = [*tables.offers(folder), *cifar.offers(folder), *splits.offers(folder, photos=photos)]
    return sorted([*found, *tar_shards.offers(folder)], key=lambda offer: bool(offer.prefix))


def folders_below(root: Path) -> Iterator[tuple[Path, bool]]:
    """Nearest first, each with whether it is `root` or all that `root` wraps, as archives and clones do."""
    waiting = deque([(root, 0, True)])
    for _ in range(FOLDERS_AT_MOST):
        if not waiting:
            return
        folder, depth, alone = waiting.popleft()
        with suppress(*([PermissionError] if depth else [])):  # someone else's
            inner = _main_revision(folder) or subfolders(folder)
            yield folder, alone
            if depth < DEEPEST and (len(inner) <= SUBFOLDERS_AT_MOST or not depth):
                wraps = alone and len(inner) == 1 and depth < WRAPPERS_AT_MOST
                waiting += [(each, depth + 1, wraps) for each in inner if _is_searched(each)]


def _main_revision(folder: Path) -> list[Path]:
    """Hugging Face's cache keeps older ones too."""
    if not (folder / "refs/main").is_file():
        return []
    return [path for path in [folder / "snapshots" / (folder / "refs/main").read_text().strip()] if path.is_dir()]


def _is_searched(folder: Path) -> bool:
    is_scratch = folder.suffix == ".incomplete" or folder.match("downloads/extracted")  # Hugging Face's
    return folder.name.lower() not in _NOT_SEARCHED and not is_scratch
