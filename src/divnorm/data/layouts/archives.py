"""Unpacking a tar or zip archive, and reading a tar in place."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from divnorm.data.layouts.listing import is_hidden, unreadable
from divnorm.errors import UserError

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVES = (*TARS, ".zip")
# A zip with a password, or an unknown compression, gives a RuntimeError.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def unpack(archive: Path, target: Path) -> Path:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(target)
        else:
            with tarfile.open(archive) as tar:
                _extract(tar, target)
                check_end(tar)
    except _DAMAGE as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"Cannot unpack {archive}: {cause}. If it is damaged, get a fresh copy.") from error
    target.mkdir(exist_ok=True)
    return target


def _extract(tar: tarfile.TarFile, target: Path) -> None:
    """Files and links only, and nothing outside `target`.

    Python's own filter lets links write outside it in the releases before June 2025 (CVE-2025-4517), and it refuses a
    whole archive for one link that leads out.
    """
    links = {}
    for member in tar:
        path = _inside(target, member.name)
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            links[path] = member.linkname
        elif member.islnk():
            if not path.exists():
                path.hardlink_to(_inside(target, member.linkname))
        elif content := tar.extractfile(member):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            os.utime(path, (member.mtime, member.mtime))  # by which an interrupted packing knows the file again
    for path, aim in links.items():  # last, so that nothing is written through one
        path.symlink_to(aim)
    for path in [path for path in links if not Path(os.path.realpath(path)).is_relative_to(target.resolve())]:
        path.unlink()
        path.symlink_to("such file in the archive")


def _inside(target: Path, name: str) -> Path:
    if ".." in PurePosixPath(name).parts:
        raise tarfile.TarError(f"{name} would land outside its folder")
    return target / name.lstrip("/")


def check_end(tar: tarfile.TarFile) -> None:
    """The checksum of a compressed stream is checked only at its very end."""
    while tar.fileobj.read(1 << 20):
        pass


@contextmanager
def opened(path: Path, *, plain: bool = False) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path, "r:" if plain else "r") as tar:
            yield tar
    except _DAMAGE as error:
        raise unreadable(path, "a tar", error) from error


def files_in(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """In one pass, without keeping them."""
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        if member.isfile() and not is_hidden(member.name):
            yield member
    # A tar ends in blocks of zeros. Without them tarfile takes a cut between two members for the end.
    if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
        raise EOFError("it is cut short")
    if any(tar.fileobj.read(tarfile.BLOCKSIZE)):  # and so it takes a damaged header
        raise tarfile.TarError("a header is damaged")


def content_of(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(member)
    return file.read() if file else b""
