"""Which of the data sets in a folder is the one that was asked for. A doubt is an error."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from divnorm.data.sources.archives import ARCHIVES
from divnorm.data.sources.found import Found, Offer
from divnorm.data.sources.listing import WORDNET_ID, entries, some
from divnorm.data.sources.search import folders_below, offers_in
from divnorm.errors import UserError
from divnorm.spec.datasets import DataSpec

# Matched against paths in lower case, without hyphens, underscores and spaces.
_NAMES = {
    "imagenet": r"(?<!tiny)(?<!mini)imagenet(?!te|2[12]k)|ilsvrc",
    "cifar100": r"cifar100(?!\d)",
    "cifar10": r"cifar10(?!\d)",
}
_WELL_KNOWN = "cifar10|imagenet|ilsvrc|imagewoof|mnist|svhn|stl10|coco|caltech|places365|food101"
# Such an archive may hold 148 GB, and cannot be all of a data set.
_ONE_SPLIT = re.compile(r"(?<![a-z])(train|val|validation|test|devkit)(?![a-z])")


@dataclass
class Candidate:
    place: Path
    offer: Offer | None  # None for an archive
    name: str  # its path in the source, and what its files' names add
    alone: bool = False

    @cached_property
    def opened(self) -> Found | UserError | None:
        try:
            return self.offer.open() if self.offer else None
        except UserError as error:
            return error

    @property
    def classes(self) -> list[str]:
        return self.opened.classes() if isinstance(self.opened, Found) and not self.opened.classes_are_slow else []

    @property
    def is_whole(self) -> bool:
        return isinstance(self.opened, Found)

    def is_named(self, pattern: str) -> bool:
        return bool(re.search(pattern, re.sub("[-_ ]", "", self.name.lower())))

    def __str__(self) -> str:
        return str(self.place / f"{self.offer.prefix}*" if self.offer and self.offer.prefix else self.place)


def choose(root: Path, spec: DataSpec | None) -> Candidate | None:
    own_name = _NAMES.get(spec.name, re.escape(spec.name.replace("_", ""))) if spec else "^"
    photos = bool(spec and spec.dataset.photos)

    def may_be_meant(each: Candidate) -> bool:
        if not spec or (each.offer and each.offer.dataset == spec.name):
            return True
        if (each.offer and each.offer.dataset) or (each.is_named(_WELL_KNOWN) and not each.is_named(own_name)):
            return False
        return photos or not any(map(WORDNET_ID.fullmatch, each.classes))

    seen: list[Candidate] = []
    for folder, alone in folders_below(root):
        for each in _candidates(root, folder, alone, photos):
            if each.alone and each.offer and not each.offer.prefix and may_be_meant(each) and each.is_whole:
                return each
            seen.append(each)

    def has_all_classes(each: Candidate) -> bool:
        return bool(spec and spec.dataset.full_size and len(each.classes) == spec.dataset.full_size[0])

    def is_all_there_is(each: Candidate) -> bool:
        """Another data set, but nothing else can be meant. One CIFAR is never taken for the other."""
        return bool(each.alone and each.offer and {each.offer.dataset, spec and spec.name} != {"cifar10", "cifar100"})

    meant = list(filter(may_be_meant, seen))
    folders = [each for each in meant if each.offer]
    named = [each for each in meant if each.is_named(own_name) or (each.alone and each.offer)]
    pool = (
        (named if any(each.offer for each in named) else [])
        or list(filter(has_all_classes, folders))
        or named
        or folders
        or [each for each in seen if is_all_there_is(each)]
        or [each for each in meant if each.alone]
    )
    if not pool and (others := [each for each in seen if each.offer]):
        raise UserError(f"{root} holds only what seem to be other data sets: {some(others)}. Name the one you mean.")
    return _only(root, pool, own_name, has_all_classes) if pool else None


def _candidates(root: Path, folder: Path, alone: bool, photos: bool) -> list[Candidate]:
    with suppress(*([] if alone else [PermissionError])):
        offers = offers_in(folder, photos=photos)
        archives = [Path(entry) for entry in entries(folder) if entry.name.lower().endswith(ARCHIVES)]
        return [
            Candidate(each.place, each, f"{folder.relative_to(root)}/{each.prefix}/{each.dataset}", alone)
            for each in offers
        ] + [
            Candidate(path, None, path.name, alone)
            for path in archives
            if path.is_file() and not _ONE_SPLIT.search(path.name.lower())
        ]
    return []


def _only(root: Path, pool: list[Candidate], own_name: str, has_all_classes: Callable[[Candidate], bool]) -> Candidate:
    archives = [each for each in pool if not each.offer]
    pool = [each for each in pool if each.is_whole] or archives or pool
    pool = list(filter(has_all_classes, pool)) or pool
    pool = [each for each in pool if each.is_named(own_name)] or pool
    # Hugging Face's cache holds a data set twice: as it was downloaded, and as Arrow files.
    downloaded = {name.replace("--", "___") for each in pool for name in re.findall("datasets--([^/]+)", each.name)}
    pool = [each for each in pool if downloaded.isdisjoint(each.name.split("/"))]
    distinct = {(each.place.resolve(), each.offer and each.offer.prefix) for each in pool}
    official = all(
        re.match(r"cifar-100?-(python|binary|matlab|batches-\w+)(\.tar\.gz)?$", each.place.name) for each in pool
    )
    if len(distinct) == 1 or (official and len({each.place.parent for each in pool}) == 1):
        return pool[0]
    if isinstance(pool[0].opened, UserError):
        return pool[0]
    raise UserError(f"{root} holds several data sets that could be meant: {some(pool)}. Name one of them.")
