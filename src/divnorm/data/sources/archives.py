"""Unpacking a tar or zip archive."""

import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from divnorm.errors import UserError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


def unpack(archive: Path, target: Path) -> Path:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(target)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(target, filter="data")
                # The checksum of a compressed stream is checked only at its very end.
                while tar.fileobj.read(1 << 20):
                    pass
    except _DAMAGE as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"Cannot unpack {archive}: {cause}. If it is damaged, get a fresh copy.") from error
    target.mkdir(exist_ok=True)
    return target
