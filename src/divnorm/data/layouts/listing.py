"""Looking into folders, past what other programs leave in them."""

import io
import mimetypes
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import Image, ImageFile

from divnorm.errors import UserError

TRAIN_NAMES = ("train", "training")
# In order of preference: where both exist, `test` is the one without labels.
VALIDATION_NAMES = ("val", "validation", "valid", "test", "testing")
WORDNET_ID = re.compile(r"(?<![a-zA-Z0-9])n\d{8}(?!\d)")
# Thumbnails, bins and snapshots of macOS, Synology, QNAP, Windows and Linux; and Python's cache.
_CLUTTER = {
    *("__macosx", "@eadir", "@tmp", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "~snapshot"),
    *("$recycle.bin", "system volume information", "lost+found", "thumbs.db", "__pycache__"),
}
NAMED_AT_MOST = 6
LISTING_THREADS = 16  # they mostly wait: on Lustre or GPFS, a `stat` takes about a millisecond


def is_hidden(name: str) -> bool:
    """Of a name, or a path inside an archive."""
    return any(part in _CLUTTER or (part.startswith(".") and part != ".") for part in name.lower().split("/"))


def is_image_file(entry: os.DirEntry[str]) -> bool:
    """By its suffix, so that a damaged or lost image is noticed; or else by its content."""
    return _has_image_suffix(entry.name) or (Path(entry).is_file() and _opens(entry.path))


def is_image(name: str, read: Callable[[], bytes]) -> bool:
    """The same for a file in an archive."""
    return _has_image_suffix(name) or _opens(io.BytesIO(read()))


def _has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in _image_suffixes()


def _opens(file: str | io.BytesIO) -> bool:
    try:
        Image.open(file, formats=_image_formats()).close()
    except Image.DecompressionBombError:
        return True
    except Exception:  # Pillow's readers raise anything at a file that only starts like theirs
        return False
    return True


@cache
def _image_formats() -> list[str]:
    """Those that Pillow decodes. It also recognises films, PostScript and HDF5, but leaves them to other programs."""
    Image.init()
    stubs = [reader.format for reader in ImageFile.StubImageFile.__subclasses__()]
    return [name for name in Image.OPEN if name not in stubs and Image.MIME.get(name, "image/").startswith("image/")]


@cache
def _image_suffixes() -> set[str]:
    """With Python's own, such as `.heic`: an image that Pillow cannot read must be named too."""
    pillows = {suffix for suffix, name in Image.registered_extensions().items() if name in _image_formats()}
    return pillows | {
        suffix for suffix, kind in mimetypes.MimeTypes().types_map[True].items() if kind.startswith("image/")
    }


def entries(folder: os.PathLike[str]) -> list[os.DirEntry[str]]:
    """Sorted. Not as Paths, which intern every name and so take memory for each image."""
    with os.scandir(folder) as found:
        return sorted((entry for entry in found if not is_hidden(entry.name)), key=lambda entry: entry.name)


def entries_with_stats(folder: os.PathLike[str]) -> list[os.DirEntry[str]]:
    """Each remembers its `stat`, and those are asked for side by side."""

    def remember(some_entries: list[os.DirEntry[str]]) -> None:
        for entry in some_entries:
            with suppress(OSError):  # whoever needs the answer asks again
                entry.stat()

    found = entries(folder)
    with ThreadPoolExecutor(LISTING_THREADS) as pool:
        list(pool.map(remember, (found[start::LISTING_THREADS] for start in range(LISTING_THREADS))))
    return found


def leads_nowhere(entry: Path | os.DirEntry[str]) -> bool:
    """A DirEntry remembers its `stat`, so a folder of links costs one call for each."""
    try:
        return entry.is_symlink() and not entry.stat()
    except OSError:
        return True


def is_folder(entry: os.DirEntry[str]) -> bool:
    """A link back to a folder above it is none, or its images would count many times."""
    if not entry.is_symlink():
        return entry.is_dir()
    if leads_nowhere(entry) or not entry.is_dir():
        return False
    target, parents = Path(entry).resolve(), Path(os.path.normpath(entry)).parents
    return not any(parent.resolve().is_relative_to(target) for parent in parents)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if is_folder(entry)]


def named(folder: Path, *names: str) -> Path | None:
    """The first of these entries that the folder has, in any letter case. It may be a link that leads nowhere."""
    present = {entry.name.lower(): entry.name for entry in entries(folder)}
    return next((folder / present[name.lower()] for name in names if name.lower() in present), None)


def present(path: Path) -> Path:
    if leads_nowhere(path):
        raise UserError(f"{path} is a link that leads nowhere: there is no {path.readlink()}.")
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    return path


def some(names: Iterable[object]) -> str:
    """
    >>> some(range(8))
    '0, 1, 2, 3, 4, 5 and 2 more'
    """
    names = [str(name) for name in names]
    more = f" and {len(names) - NAMED_AT_MOST:,} more" if len(names) > NAMED_AT_MOST else ""
    return ", ".join(names[:NAMED_AT_MOST]) + more or "none"


def unreadable(path: Path, kind: str, error: object) -> UserError:
    advice = "If it is damaged, get a fresh copy."
    if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs"):
        advice = "It is only Git LFS's pointer to the file: run `git lfs pull`."
    return UserError(f"Cannot read {path} as {kind}: {str(error).splitlines()[0].rstrip(':.')}. {advice}")
