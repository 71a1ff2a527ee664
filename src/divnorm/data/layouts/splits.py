"""A folder or a tar for each split: class folders, ImageNet's official tars at any stage of unpacking, and Kaggle's."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from divnorm.data.layouts import class_folders, class_tars, flat
from divnorm.data.layouts.ilsvrc_labels import LISTS, list_of_labels, validation_labels
from divnorm.data.layouts.listing import TRAIN_NAMES, VALIDATION_NAMES, WORDNET_ID, named, present, some, subfolders
from divnorm.data.layouts.match import DataSetFiles, LayoutMatch, SplitReader, first_usable
from divnorm.errors import UserError
from divnorm.spec.datasets import BLURRED

TRAIN_TAR, VALIDATION_TAR = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar"
KAGGLE = ("ILSVRC/Data/CLS-LOC", "Data/CLS-LOC")
BLURRED_SPLITS = "train_blurred", "val_blurred"


def matches(folder: Path, *, photos: bool) -> Iterator[LayoutMatch]:
    yield from _usual_matches(folder, photos)
    if _blurred(folder, BLURRED_SPLITS[0]) or named(folder, f"{BLURRED_SPLITS[0]}.tar.gz"):
        yield LayoutMatch(folder, partial(open_blurred, folder), dataset=BLURRED)


def _usual_matches(folder: Path, photos: bool) -> Iterator[LayoutMatch]:
    folder = next((folder / inner for inner in KAGGLE if (folder / inner).is_dir()), folder)
    trains, validations = _forms(folder, TRAIN_TAR, TRAIN_NAMES), _forms(folder, VALIDATION_TAR, VALIDATION_NAMES)
    trains = [train for train in trains if not (train / BLURRED_SPLITS[0]).is_dir()]
    official = folder.name == "CLS-LOC" or any("ilsvrc" in path.name.lower() for path in trains + validations)
    if not validations and not official:  # `train` may be the vehicle
        trains = [train for train in trains if not class_folders.is_class(train)]
    if trains or official:
        yield LayoutMatch(folder, partial(_open, folder, trains, photos), dataset="imagenet" if official else "")


def _blurred(folder: Path, name: str) -> Path | None:
    """Its archive may have been unpacked into a folder of the same name, or into that of the split."""
    return next(
        filter(Path.is_dir, (folder / name / name, folder / name, folder / name.partition("_")[0] / name)), None
    )


def open_blurred(folder: Path) -> DataSetFiles:
    train, validation = (_blurred(folder, name) for name in BLURRED_SPLITS)
    if not train or not validation:
        missing = BLURRED_SPLITS[bool(train)]
        raise UserError(f"{folder} has no folder {missing}. Unpack {missing}.tar.gz there.")
    return _pair(folder, train, validation, True)


def match_of(tar: Path, *, is_training: bool) -> LayoutMatch:
    """For one of ImageNet's tars, which may have been moved into its split's folder."""
    folder = tar.parent.parent if tar.parent.name.lower() in TRAIN_NAMES + VALIDATION_NAMES else tar.parent
    trains = [tar] if is_training else _forms(folder, TRAIN_TAR, TRAIN_NAMES)
    return LayoutMatch(folder, partial(_open, folder, trains, True), dataset="imagenet")


def _forms(folder: Path, tar: str, names: tuple[str, ...]) -> list[Path]:
    """Wherever the split may be. The tar comes first: a folder beside it may be half unpacked."""
    forms = [named(folder, tar), named(folder, Path(tar).stem)]
    plain = named(folder, *(name for name in names if not (any(forms) and name.startswith("test"))))
    if plain and not plain.is_file():
        forms += [plain, named(plain, tar) if plain.is_dir() else None]
    return [form for form in forms if form]


def _open(folder: Path, trains: list[Path], photos: bool) -> DataSetFiles:
    validations = _forms(folder, VALIDATION_TAR, VALIDATION_NAMES)
    if not trains or (not validations and "ilsvrc" in trains[0].name.lower()):
        raise UserError(f"{folder} lacks {VALIDATION_TAR if trains else TRAIN_TAR}, or a folder with its images.")
    if not validations:
        raise UserError(f"{folder} has {trains[0].name}, but no folder named {' or '.join(VALIDATION_NAMES)}.")
    return first_usable(partial(_pair, folder, *pair, photos) for pair in product(trains, validations))


def _pair(folder: Path, train: Path, validation: Path, photos: bool) -> DataSetFiles:
    paths = [train, validation]
    train, validation = (class_folders.unwrapped(present(split)) for split in paths)
    _check_unpacked(train)
    if _has_folders(train) and _has_folders(validation):
        first, second = class_folders.classes_of_both(train, validation, photos=photos)
        class_folders.check_same(train, first, validation, second)
        nested = any(path.parent != train for path in first.values())
        layout = "class folders in superclass folders" if nested else "class folders"
        return DataSetFiles(
            layout, lambda: list(first), class_folders.reader(first), class_folders.reader(second), paths
        )
    layout, classes, training = _training(train)
    if _has_folders(validation):
        others = class_folders.classes_in(validation)
        class_folders.check_same(train, classes, validation, others)
        layout = f"{layout}, and class folders for validation"
        return DataSetFiles(layout, lambda: classes, training, class_folders.reader(others), paths)
    images = flat.images_in(validation)
    theirs = f"Taken for classes in {train}: {some(classes)}."
    if not images:
        raise UserError(f"{validation} holds no class folders and no images, so its labels cannot be known. {theirs}")
    names, where = [flat.class_in_name(image.name) for image in images], "their names"
    if not all(names):
        if not (listing := list_of_labels(folder)):
            raise UserError(
                f"{validation} has no class folders, so its labels cannot be known. Sort it into folders, or for "
                f"ImageNet put {LISTS} in {folder}. {theirs}"
            )
        paths.append(listing)
        class_of = validation_labels(listing)
        names, where = [class_of.get(Path(image.name).stem.lower()) for image in images], listing.name
    layout = f"{layout}, and validation images labelled by {where}"
    return DataSetFiles(layout, lambda: classes, training, flat.reader(images, names, classes), paths)


def _training(train: Path) -> tuple[str, list[str], SplitReader]:
    if _has_folders(train):
        found = class_folders.classes_in(train)
        return "class folders", list(found), class_folders.reader(found)
    if len(tars := class_tars.classes_in(train)) > 1:
        for tar in tars.values():
            present(tar.path)
        return "a tar for each class", list(tars), class_tars.reader(tars)
    images = flat.images_in(train)
    names = [flat.class_in_name(image.name) for image in images]
    if all(names) and len(classes := sorted(set(filter(None, names)))) > 1:
        return "images labelled by their names", classes, flat.reader(images, names, classes)
    raise UserError(f"{train} needs a folder or a tar for each of two or more classes, or its labels cannot be known.")


def _has_folders(split: Path) -> bool:
    if not split.is_dir() or not (found := subfolders(split)):
        return False
    if len(found) == 1:
        raise UserError(
            f"{split} has only one folder that could be a class, {found[0].name}, so its labels cannot be known."
        )
    return True


def _check_unpacked(train: Path) -> None:
    if train.is_dir() and (unpacked := {folder.name for folder in subfolders(train)}):
        tars = class_tars.classes_in(train)
        if waiting := [f"{name}.tar" for name in tars if WORDNET_ID.fullmatch(name) and name not in unpacked]:
            raise UserError(
                f"{train} is half unpacked: there is no folder for {some(waiting)}. Unpack each remaining tar into a "
                "folder of the same name."
            )
