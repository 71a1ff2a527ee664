"""A split as class folders, which may lie in superclass folders."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import filterfalse
from pathlib import Path

from divnorm.data.layouts.listing import (
    WORDNET_ID,
    entries,
    entries_with_stats,
    is_folder,
    is_image_file,
    leads_nowhere,
    present,
    some,
    subfolders,
)
from divnorm.data.layouts.match import ImageCount, SplitReader, from_file
from divnorm.data.pictures import Chunk, Picture, chunk_of
from divnorm.errors import UserError

Classes = dict[str, Path]  # sorted by name
Listing = Callable[[os.PathLike[str]], list[os.DirEntry[str]]]
_WRAPPER = re.compile("(train(ing)?|val(id(ation)?)?|test(ing)?|images|data|ilsvrc.*)$")


def unwrapped(split: Path) -> Path:
    """Unpacking often gives `train/train/` or `val/images/`."""
    while split.is_dir() and len(inner := subfolders(split)) == 1 and not _loose_images(split):
        if not _WRAPPER.match(inner[0].name.lower()):
            break
        split = inner[0]
    return split


def is_class(folder: Path) -> bool:
    """It holds images itself, and has other folders beside it."""
    return folder.is_dir() and len(subfolders(folder.parent)) > 1 and bool(_loose_images(unwrapped(folder)))


def classes_in(split: Path) -> Classes:
    folders = subfolders(split)
    _refuse_loose_images(split, folders)
    return {folder.name: folder for folder in folders}


def classes_of_both(train: Path, validation: Path, *, photos: bool) -> tuple[Classes, Classes]:
    """The folders in a class's folder are only a way to store it, unless both splits have them, under unique names."""
    tops = classes_in(train), classes_in(validation)
    gone = [{entry.name for entry in entries(split) if leads_nowhere(entry)} for split in (train, validation)]
    for split, names, other in ((train, gone[0], {*gone[1], *tops[1]}), (validation, gone[1], set(tops[0]))):
        if lost := sorted(name for name in names & other if not Path(name).suffix):
            raise UserError(f"{split} has class folders that are links leading nowhere: {some(lost)}.")
    inner = _inner(tops[0], photos), _inner(tops[1], photos)
    if tops[0].keys() == tops[1].keys() and inner[0].keys() & inner[1].keys() <= tops[0].keys():
        return tops
    for split, top, fine in zip((train, validation), tops, inner, strict=True):
        _check_superclasses(split, top, fine)
    return inner


def _inner(tops: Classes, photos: bool) -> Classes:
    """The folders one level down if they can be classes, else `tops`. For photographs only WordNet ids can."""
    found = []
    for name, top in tops.items():
        found += (inner := [] if WORDNET_ID.fullmatch(name) else subfolders(top)) or [top]
        if photos and not (inner and all(WORDNET_ID.fullmatch(folder.name) for folder in inner)):
            return tops
    uses = Counter(folder.name for folder in found)
    if sum(count == 1 for count in uses.values()) <= len(tops):
        return tops
    return dict(sorted((each.name if uses[each.name] == 1 else str(Path(*each.parts[-2:])), each) for each in found))


def _check_superclasses(split: Path, tops: Classes, fine: Classes) -> None:
    if fine == tops:
        return
    if odd := [name for name, folder in fine.items() if folder.parent == split or name != folder.name]:
        raise UserError(
            f"{split} seems to hold superclass folders, but {some(odd)} should then lie in exactly one of them. Put "
            "each class folder inside one superclass folder. The folders taken for classes: "
            f"{some(folder.relative_to(split) for folder in fine.values())}."
        )
    for top in tops.values():
        _refuse_loose_images(top, subfolders(top))
        for entry in entries(top):
            present(Path(entry))


def _loose_images(folder: Path) -> list[str]:
    return [entry.name for entry in entries(folder) if not is_folder(entry) and is_image_file(entry)]


def _refuse_loose_images(folder: Path, classes: list[Path]) -> None:
    if loose := _loose_images(folder):
        raise UserError(
            f"{folder} has {len(loose)} images in no class folder, such as {loose[0]}. Move each image into the folder "
            f"of its class. The folders taken for classes: {some(each.name for each in classes)}."
        )


def check_same(train: Path, classes: Iterable[str], validation: Path, others: Iterable[str]) -> None:
    if unmatched := sorted(set(classes) ^ set(others)):
        raise UserError(
            f"{train} and {validation} differ in {len(unmatched)} classes, such as {unmatched[0]!r}. Give both the "
            f"same classes. Training has {some(classes)}. Validation has {some(others)}."
        )


def reader(classes: Classes) -> SplitReader:
    return SplitReader(partial(_count, classes), partial(_chunks, classes))


def _count(classes: Classes) -> ImageCount:
    images, lost = 0, []
    for files in _files_by_class(classes):
        images += len(files)
        lost += [entry.path for entry in files if leads_nowhere(entry)]
    return ImageCount(images, tuple(lost))


def _chunks(classes: Classes) -> list[Chunk]:
    by_class = _files_by_class(classes, entries_with_stats)
    return [
        chunk_of(filterfalse(leads_nowhere, files), partial(_pictures, folder, label), detail=[label, len(files)])
        for label, (folder, files) in enumerate(zip(classes.values(), by_class, strict=True))
    ]


def _files_by_class(classes: Classes, listed: Listing = entries) -> Iterator[list[os.DirEntry[str]]]:
    for folder in classes.values():
        if not (files := list(_image_files(folder, listed))):
            raise UserError(
                f"{folder} holds no images. If it is not a class, move it out of the data set. The folders taken for "
                f"classes: {some(classes)}."
            )
        yield files


def _pictures(folder: Path, label: int) -> Iterator[Picture]:
    return (from_file(entry.path, label) for entry in _image_files(folder))


def _image_files(folder: os.PathLike[str], listed: Listing = entries) -> Iterator[os.DirEntry[str]]:
    for entry in listed(folder):
        if is_folder(entry):
            yield from _image_files(entry, listed)
        elif is_image_file(entry):
            yield entry
