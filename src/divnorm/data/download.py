"""Downloading a public archive and checking it."""

import ftplib
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pooch

from divnorm.errors import UserError
from divnorm.files import atomic

RETRIES = 4  # after 1, 2, 3 and 4 seconds


def download(
    url: str, md5: str | None, target: Path, *, setting: str, check: Callable[[Path], None] | None = None
) -> None:
    """`target` appears only if its checksum is right and `check` passes.

    `setting` is where a user can name a copy instead.
    """
    if target.exists() and pooch.file_hash(str(target), "md5") == md5:
        return
    advice = f"Try again, or fetch it yourself and set {setting} to its path."
    with atomic(target) as temporary:
        name, known = temporary.name, md5 and f"md5:{md5}"
        remote = pooch.create(target.parent, "", registry={name: known}, urls={name: url}, retry_if_failed=RETRIES)
        try:
            remote.fetch(name, downloader=_copy if url.startswith("file:") else None, progressbar=True)
        except (OSError, ValueError, EOFError, ftplib.Error) as error:
            cause = str(error).replace(f" ({name})", "").partition(" Deleted download")[0].rstrip(".")
            raise UserError(f"Cannot download {url}: {cause}. {advice}") from error
        temporary.chmod(target.parent.stat().st_mode & 0o666)  # pooch leaves it to its owner alone
        try:
            if check:
                check(temporary)
        except UserError as error:
            raise UserError(f"The download of {url} is damaged. {error} {advice}") from error


def _copy(url: str, output: str, _pooch: pooch.Pooch) -> None:
    """A mirror on a shared disk."""
    shutil.copyfile(url2pathname(urlparse(url).path), output)
