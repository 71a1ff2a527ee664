"""Downloading a public archive, resuming after each cut, and checking it."""

import hashlib
import os
import string
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, urlparse
from urllib.request import url2pathname

import certifi
import pycurl
from tqdm import tqdm

from divnorm.errors import UserError
from divnorm.files import atomic, short_hash
from divnorm.locks import locked

ATTEMPTS = 5  # in a row that get no further, with pauses of 1, 2, 3 and 4 seconds
SILENT_SECONDS = 60  # after which a connection counts as cut
_CANNOT_RESUME = pycurl.E_RANGE_ERROR, pycurl.E_BAD_DOWNLOAD_RESUME, pycurl.E_FTP_COULDNT_USE_REST


def download(
    url: str, md5: str | None, target: Path, *, setting: str, check: Callable[[Path], None] | None = None
) -> None:
    """`target` appears only if its checksum is right and `check` passes. Until then a hidden file keeps what has come.

    `setting` is where a user can name a copy instead.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{short_hash(md5 or url)}.part")
    advice = f"Try again, or download the file yourself and set {setting} to its path."
    with locked(target.with_name(f".{target.name}.lock"), "downloading this archive"):
        if target.exists() and _md5_of(target) == md5:
            return
        with atomic(target) as temporary:
            for _ in range(2):  # the pieces of a resumed download may be of two versions of the file
                if error := _fetch(url, partial):
                    raise UserError(
                        f"Cannot download {url}: {error.rstrip('.')}. The part downloaded so far is kept. {advice}"
                    )
                if not (damage := _damage_of(partial, md5, check)):
                    partial.replace(temporary)
                    return
                partial.unlink()
            raise UserError(f"The download of {url} is damaged. {damage} {advice}")


def _fetch(url: str, partial: Path) -> str | None:
    """Completes `partial`, for as long as attempts get further. Returns the last error if it gives up."""
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while True:
        try:
            _append_the_rest(url, partial)
            return None
        except pycurl.error as error:
            code, cause = error.args
        if code in _CANNOT_RESUME and partial.stat().st_size:
            partial.write_bytes(b"")
            continue
        size = partial.stat().st_size
        furthest, failures = (size, 0) if size > furthest else (furthest, failures + 1)
        if failures == ATTEMPTS:
            return str(cause)
        time.sleep(failures)


def _append_the_rest(url: str, partial: Path) -> None:
    """libcurl writes nothing unless the server's answer starts at the byte that was asked for."""
    start = partial.stat().st_size
    raised: list[OSError] = []  # PycURL would only print what a callback raises
    pause = 0.1 if sys.stderr.isatty() else 60  # a file keeps every state of the bar
    look = {"unit": "B", "unit_scale": True, "ncols": 79, "mininterval": pause, "maxinterval": 2 * 60}
    with partial.open("ab") as file, tqdm(initial=start, **look) as bar:

        def write(content: bytes) -> int:
            try:
                return file.write(content)
            except OSError as error:
                raised.append(error)
                return 0

        def show(expected: int, received: int, *_uploaded: int) -> None:
            bar.total = start + expected if expected else None
            bar.update(start + received - bar.n)

        curl = _transfer(url)
        curl.setopt(pycurl.RESUME_FROM_LARGE, start)
        curl.setopt(pycurl.WRITEFUNCTION, write)
        curl.setopt(pycurl.XFERINFOFUNCTION, show)
        try:
            curl.perform()
        except pycurl.error as error:
            if error.args[0] in (pycurl.E_WRITE_ERROR, pycurl.E_ABORTED_BY_CALLBACK):
                raise (raised[0] if raised else KeyboardInterrupt()) from None
            raise
        finally:
            curl.close()


def _transfer(url: str) -> pycurl.Curl:
    if url.startswith("file:"):  # a mirror on a shared disk, whose path may be relative
        url = Path(url2pathname(urlparse(url).path)).absolute().as_uri()
    certificates = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or certifi.where()
    options = {
        pycurl.URL: quote(url, safe=string.punctuation),
        pycurl.CAPATH if Path(certificates).is_dir() else pycurl.CAINFO: os.fsencode(certificates),
        pycurl.NETRC: pycurl.NETRC_OPTIONAL,
        pycurl.FOLLOWLOCATION: True,
        pycurl.FAILONERROR: True,
        pycurl.NOPROGRESS: False,
        pycurl.CONNECTTIMEOUT: SILENT_SECONDS,
        pycurl.LOW_SPEED_LIMIT: 1,
        pycurl.LOW_SPEED_TIME: SILENT_SECONDS,
    }
    curl = pycurl.Curl()
    for option, value in options.items():
        curl.setopt(option, value)
    return curl


def _damage_of(file: Path, md5: str | None, check: Callable[[Path], None] | None) -> str | None:
    if md5 and (found := _md5_of(file)) != md5:
        return f"Its MD5 is {found}, and should be {md5}."
    try:
        if check:
            check(file)
    except UserError as error:
        return str(error)
    return None


def _md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
