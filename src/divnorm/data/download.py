"""Downloading a public archive and checking it."""

import hashlib
import http.client
import shutil
import urllib.request
from collections.abc import Callable
from pathlib import Path

from divnorm.errors import UserError
from divnorm.files import atomic

TIMEOUT_SECONDS = 60


def download(
    url: str, md5: str | None, target: Path, *, setting: str, check: Callable[[Path], None] | None = None
) -> None:
    """`target` appears only if its checksum is right and `check` passes.

    `setting` is where a user can name a copy instead.
    """
    if target.exists() and _md5(target) == md5:
        return
    advice = f"Try again, or fetch it yourself and set {setting} to its path."
    with atomic(target) as temporary:
        try:
            with (
                urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response,
                temporary.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise UserError(f"Cannot download {url}: {error}. {advice}") from error
        if md5 and (found := _md5(temporary)) != md5:
            raise UserError(f"The download of {url} is damaged: its MD5 is {found}, not {md5}. {advice}")
        try:
            if check:
                check(temporary)
        except UserError as error:
            raise UserError(f"The download of {url} is damaged. {error} {advice}") from error


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
