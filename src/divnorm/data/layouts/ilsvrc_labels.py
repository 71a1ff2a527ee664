"""The labels of ImageNet's validation images, which lie in no class folders."""

import csv
import io
from collections.abc import Callable, Iterable
from pathlib import Path

import scipy

from divnorm.data.layouts.archives import check_end, content_of, files_in, opened
from divnorm.data.layouts.listing import named
from divnorm.errors import UserError

DEVKIT, KAGGLE, SYNSETS = "ILSVRC2012_devkit_t12", "LOC_val_solution.csv", "imagenet_2012_validation_synset_labels.txt"
LISTS = f"{DEVKIT}.tar.gz, {KAGGLE} or {SYNSETS}"


def list_of_labels(folder: Path) -> Path | None:
    folder = folder.absolute()
    # Kaggle keeps its file above ILSVRC/Data/CLS-LOC.
    folders = [folder, *(folder.parents[2:3] if folder.name == "CLS-LOC" else [])]
    lists = [named(each, name) for each in folders for name in (f"{DEVKIT}.tar.gz", DEVKIT, KAGGLE, SYNSETS)]
    return next((path for path in lists if path and path.exists()), None)


def validation_labels(path: Path) -> dict[str, str]:
    """The WordNet id for each image's lower-case name, less its extension."""
    try:
        return _read(path)
    except UserError:
        raise
    except (OSError, ValueError, LookupError, AttributeError, scipy.io.matlab.MatReadError) as error:
        raise UserError(f"Cannot read the validation labels in {path}: {error!r}") from error


def _read(path: Path) -> dict[str, str]:
    if path.is_dir():
        return _from_devkit(lambda name: (path / "data" / name).read_bytes())
    if path.suffix.lower() == ".gz":
        with opened(path) as tar:
            files = {Path(member.name).name: content_of(tar, member) for member in files_in(tar)}
            check_end(tar)
        return _from_devkit(files.__getitem__)
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() == ".csv":
        return {row["ImageId"].lower(): row["PredictionString"].split()[0] for row in csv.DictReader(text.splitlines())}
    return _numbered(text.split())


def _from_devkit(read: Callable[[str], bytes]) -> dict[str, str]:
    """The devkit numbers the classes in an order of its own."""
    synsets = scipy.io.loadmat(io.BytesIO(read("meta.mat")), simplify_cells=True)["synsets"]
    wordnet_ids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    numbers = read("ILSVRC2012_validation_ground_truth.txt").split()
    return _numbered(wordnet_ids[int(number)] for number in numbers)


def _numbered(classes: Iterable[str]) -> dict[str, str]:
    return {f"ilsvrc2012_val_{number:08d}": name for number, name in enumerate(classes, 1)}
