"""From the path that a user named to the data set that they mean: for packing it, or only to look."""

import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from divnorm.data.layouts import cifar, hugging_face, splits, tar_shards
from divnorm.data.layouts.archives import ARCHIVES, unpack
from divnorm.data.layouts.class_tars import holds_class_tars
from divnorm.data.layouts.listing import (
    TRAIN_NAMES,
    VALIDATION_NAMES,
    WORDNET_ID,
    entries,
    leads_nowhere,
    present,
    some,
    subfolders,
)
from divnorm.data.layouts.match import DataSetFiles, LayoutMatch, first_usable, is_quick
from divnorm.data.layouts.numbered_files import prefix_of
from divnorm.data.pictures import Source
from divnorm.errors import UserError
from divnorm.spec.datasets import BLURRED, DataSpec

# Matched against paths in lower case, without hyphens, underscores and spaces.
_NAMES = {
    "imagenet": r"(?<!tiny)(?<!mini)imagenet(?!te|2[12]k)|ilsvrc",
    BLURRED: "blurred",
    "cifar100": r"cifar100(?!\d)",
    "cifar10": r"cifar10(?!\d)",
}
_WELL_KNOWN = "cifar10|imagenet|ilsvrc|imagewoof|mnist|svhn|stl10|coco|caltech|places365|food101"
# Such an archive may hold 148 GB, and cannot be all of a data set.
_ONE_SPLIT = re.compile(r"(?<![a-z])(train|val|validation|test|devkit)(?![a-z])")
DEEPEST = 6  # as deep as the caches of Hugging Face and Kaggle go
FOLDERS_AT_MOST, SUBFOLDERS_AT_MOST, WRAPPERS_AT_MOST = 2000, 500, 2
_NOT_SEARCHED = (
    *TRAIN_NAMES,
    *VALIDATION_NAMES,
    *splits.BLURRED_SPLITS,
    "ilsvrc2012_img_train",
    "annotations",
    "blobs",
)


@dataclass(frozen=True)
class SourceSurvey:
    """What can be told of a source without packing it. None stands for what cannot."""

    place: Path
    layout: str
    classes: list[str] | None = None
    training_images: int | None = None
    validation_images: int | None = None
    lost: tuple[str, ...] = ()  # images that are links to nowhere


def open_source(path: Path, scratch: Path, spec: DataSpec | None = None) -> Source:
    return find_files(path, scratch, spec).source()


def find_files(path: Path, scratch: Path, spec: DataSpec | None) -> DataSetFiles:
    """An archive is first unpacked into `scratch`. `spec` tells the data set from others beside it."""
    place, found = _locate(path, spec)
    return found or _in_archive(place, scratch, spec)


def paths_read(path: Path, spec: DataSpec) -> list[Path]:
    """The files and folders that the data set is in, or its archive. Nothing is unpacked."""
    place, found = _locate(path, spec)
    return found.paths if found else [place]


def survey(path: Path, spec: DataSpec) -> SourceSurvey:
    place, found = _locate(path, spec)
    if not found and not is_quick([place]):
        return SourceSurvey(place, "an archive")
    with tempfile.TemporaryDirectory() as scratch:
        found = found or _in_archive(place, Path(scratch), spec)
        train, validation = found.train.count(), found.validation.count()
        classes = None if found.classes_are_slow else sorted(found.classes())
        return SourceSurvey(place, found.layout, classes, train.images, validation.images, train.lost + validation.lost)


def _in_archive(archive: Path, scratch: Path, spec: DataSpec | None) -> DataSetFiles:
    """Kaggle wraps archives in archives."""
    folder = unpack(archive, scratch / archive.name)
    try:
        place, found = _locate(folder, spec)
    except UserError as error:
        raise UserError(str(error).replace(str(folder), str(archive))) from error
    return found or _in_archive(place, folder / ".inner", spec)


def _locate(path: Path, spec: DataSpec | None) -> tuple[Path, DataSetFiles | None]:
    """A folder and what it holds, or an archive."""
    if path.name.removesuffix(".tar.gz") in splits.BLURRED_SPLITS:
        _refuse_blurred_for_imagenet(path, spec)
        split = present(path).parent
        folder = split.parent if split.name in ("train", "val", *splits.BLURRED_SPLITS) else split
        return folder, splits.open_blurred(folder)
    if not present(path).is_dir():
        found = _set_of(path, spec)
        return path.parent if found else path, found
    candidate = _choose(path, spec)
    if candidate is None and path.name.lower() in TRAIN_NAMES:
        return _locate(path.parent, spec)
    if candidate is None:
        inside = (entry.name + " (a link that leads nowhere)" * leads_nowhere(entry) for entry in entries(path))
        raise UserError(
            f"{path} holds no data set in a known layout, such as class folders under train/ and val/, the official "
            f"downloads, Hugging Face's files or WebDataset shards. It holds: {some(inside)}."
        )
    if candidate.match and candidate.match.dataset == BLURRED:
        _refuse_blurred_for_imagenet(path, spec)
    if isinstance(candidate.opened, UserError):
        raise candidate.opened
    return candidate.place, candidate.opened


def _refuse_blurred_for_imagenet(path: Path, spec: DataSpec | None) -> None:
    if spec and spec.name == "imagenet":
        raise UserError(
            f"{path} holds ImageNet with blurred faces, which is not the paper's data set. To train on it anyway, set "
            f"`datasets: {{imagenet: {BLURRED}}}` and `sources: {{{BLURRED}: {path}}}`. The claims about ImageNet then "
            "get no verdict."
        )


def _set_of(file: Path, spec: DataSpec | None) -> DataSetFiles | None:
    """The data set that this file is one piece of. None for an archive, which may hold a whole one."""
    name = file.name.lower()
    if (is_training := holds_class_tars(file)) or name.startswith(("ilsvrc2012_img_", "ilsvrc2012_devkit")):
        return splits.match_of(file, is_training=is_training).open()
    prefix, folder, is_archive = prefix_of(name), file.parent, name.endswith(ARCHIVES)
    is_shard = bool(re.search(r"(\d|_images)\.t(ar|gz)", name))
    if folder.name.lower() in TRAIN_NAMES + VALIDATION_NAMES and (is_shard or not is_archive):
        prefix, folder = "", folder.parent
    if name.endswith(".zip") or (prefix is None and name not in ("train", "test", "meta")):
        return None
    matches = (
        tar_shards.matches(folder) if is_archive else matches_in(folder, photos=bool(spec and spec.dataset.photos))
    )
    attempts = [match.open for match in matches if match.prefix == (prefix or "")]
    # `train_and_test.tar` is named for a split too, and is whole.
    with suppress(*([UserError] if is_archive and not is_shard else [])):
        return first_usable(attempts) if attempts else None
    return None


@dataclass
class Candidate:
    """A data set or an archive that the user may mean."""

    place: Path
    match: LayoutMatch | None  # None for an archive
    name: str  # its path in the source, and what its files' names add
    alone: bool = False  # it lies in the folder that was named, or in all that this folder wraps

    @cached_property
    def opened(self) -> DataSetFiles | UserError | None:
        try:
            return self.match.open() if self.match else None
        except UserError as error:
            return error

    @property
    def classes(self) -> list[str]:
        return (
            self.opened.classes() if isinstance(self.opened, DataSetFiles) and not self.opened.classes_are_slow else []
        )

    @property
    def is_whole(self) -> bool:
        return isinstance(self.opened, DataSetFiles)

    def is_named(self, pattern: str) -> bool:
        return bool(re.search(pattern, re.sub("[-_ ]", "", self.name.lower())))

    def __str__(self) -> str:
        return str(self.place / f"{self.match.prefix}*" if self.match and self.match.prefix else self.place)


def _choose(root: Path, spec: DataSpec | None) -> Candidate | None:
    """Which of the data sets in a folder is the one that was asked for. A doubt is an error."""
    own_name = _NAMES.get(spec.name, re.escape(spec.name.replace("_", ""))) if spec else "^"
    photos = bool(spec and spec.dataset.photos)

    def may_be_meant(each: Candidate) -> bool:
        if not spec or (each.match and each.match.dataset == spec.name):
            return True
        if spec.name == BLURRED and not each.is_named(own_name):  # the usual ImageNet may lie beside it
            return False
        if (each.match and each.match.dataset) or (each.is_named(_WELL_KNOWN) and not each.is_named(own_name)):
            return False
        return photos or not any(map(WORDNET_ID.fullmatch, each.classes))

    seen: list[Candidate] = []
    for folder, alone in _folders_below(root):
        for each in _candidates(root, folder, alone, photos):
            if each.alone and each.match and not each.match.prefix and may_be_meant(each) and each.is_whole:
                return each
            seen.append(each)

    def has_all_classes(each: Candidate) -> bool:
        return bool(spec and spec.dataset.full_size and len(each.classes) == spec.dataset.full_size[0])

    def is_all_there_is(each: Candidate) -> bool:
        """Another data set, but nothing else can be meant. One CIFAR is never taken for the other."""
        return bool(each.alone and each.match and {each.match.dataset, spec and spec.name} != {"cifar10", "cifar100"})

    meant = list(filter(may_be_meant, seen))
    folders = [each for each in meant if each.match]
    named = [each for each in meant if each.is_named(own_name) or (each.alone and each.match)]
    pool = (
        (named if any(each.match for each in named) else [])
        or list(filter(has_all_classes, folders))
        or named
        or folders
        or [each for each in seen if is_all_there_is(each)]
        or [each for each in meant if each.alone]
    )
    if not pool and (others := [each for each in seen if each.match]):
        raise UserError(
            f"{root} holds only what seem to be other data sets: {some(others)}. Give the path of the data set that "
            "you mean."
        )
    return _only(root, pool, own_name, has_all_classes) if pool else None


def _candidates(root: Path, folder: Path, alone: bool, photos: bool) -> list[Candidate]:
    with suppress(*([] if alone else [PermissionError])):
        matches = matches_in(folder, photos=photos)
        archives = [Path(entry) for entry in entries(folder) if entry.name.lower().endswith(ARCHIVES)]
        return [
            Candidate(each.place, each, f"{folder.relative_to(root)}/{each.prefix}/{each.dataset}", alone)
            for each in matches
        ] + [
            Candidate(path, None, path.name, alone)
            for path in archives
            if path.is_file() and not _ONE_SPLIT.search(path.name.lower())
        ]
    return []


def _only(root: Path, pool: list[Candidate], own_name: str, has_all_classes: Callable[[Candidate], bool]) -> Candidate:
    archives = [each for each in pool if not each.match]
    pool = [each for each in pool if each.is_whole] or archives or pool
    pool = list(filter(has_all_classes, pool)) or pool
    pool = [each for each in pool if each.is_named(own_name)] or pool
    # Hugging Face's cache holds a data set twice: as it was downloaded, and as Arrow files.
    downloaded = {name.replace("--", "___") for each in pool for name in re.findall("datasets--([^/]+)", each.name)}
    pool = [each for each in pool if downloaded.isdisjoint(each.name.split("/"))]
    distinct = {(each.place.resolve(), each.match and each.match.prefix) for each in pool}
    official = all(
        re.match(r"cifar-100?-(python|binary|matlab|batches-\w+)(\.tar\.gz)?$", each.place.name) for each in pool
    )
    if len(distinct) == 1 or (official and len({each.place.parent for each in pool}) == 1):
        return pool[0]
    if isinstance(pool[0].opened, UserError):
        return pool[0]
    raise UserError(f"{root} holds several data sets that could be meant: {some(pool)}. Give the path of one of them.")


def matches_in(folder: Path, *, photos: bool) -> list[LayoutMatch]:
    """What looks like a data set in this folder, in order of preference."""
    if not any(re.search("train|ilsvrc|^data$|^data_batch", entry.name.lower()) for entry in entries(folder)):
        return []  # without listing it again for each layout
    found = [*hugging_face.matches(folder), *cifar.matches(folder), *splits.matches(folder, photos=photos)]
    return sorted([*found, *tar_shards.matches(folder)], key=lambda match: bool(match.prefix))


def _folders_below(root: Path) -> Iterator[tuple[Path, bool]]:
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
