"""Telling whether a source's files have changed, without decoding any image."""

import os
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from divnorm.data.layouts.listing import entries, is_folder, subfolders
from divnorm.files import checksum, short_hash
from divnorm.results.manifest import SourceState

FILES_PER_PAGE = 1000
SECONDS_FOR_FILES = 1.0  # at each start
Page = list[str]  # the paths of some files of one folder


def state_of(source: Path, paths: list[Path]) -> SourceState:
    """Looks at every file below `paths`."""
    stamps = {str(path): _stamp(str(path)) for path in paths}
    pages: dict[str, list[str]] = {}
    size = sum(path.stat().st_size for path in paths if path.is_file())
    for folder in (folder for path in paths if path.is_dir() for folder in _folders_from(path)):
        stamps[folder], pages[folder] = _stamp(folder), []
        for page in _pages_of(folder):
            facts = list(map(_facts, page))
            pages[folder].append(_page_hash(page, facts))
            size += sum(file_size for file_size, _, _ in facts)
    source = source.absolute()
    around = [
        folder for path in paths for folder in path.parents if folder == path.parent or folder.is_relative_to(source)
    ]
    surroundings = {folder: _stamp(folder) for folder in dict.fromkeys(map(str, around))}
    return SourceState(
        source=str(source),
        paths=list(map(str, paths)),
        stamps=stamps,
        pages=pages,
        surroundings=surroundings,
        size=size,
    )


def stamps_now(stamps: dict[str, str]) -> dict[str, str]:
    return {path: _stamp(path) for path in stamps}


def looks_unchanged(state: SourceState) -> bool:
    """Quick at any size.

    A folder's own times show that a file in it was added, removed or renamed. A file that was written over shows only
    in its own times, and there may be a million. So those are looked at in random order, for a limited time.
    """
    if stamps_now(state.stamps) != state.stamps:
        return False
    pages = [(folder, number) for folder, hashes in state.pages.items() for number in range(len(hashes))]
    listed, deadline = cache(_pages_of), time.monotonic() + SECONDS_FOR_FILES
    for folder, number in random.Random().sample(pages, len(pages)):
        if len(listed(folder)) != len(state.pages[folder]) or not _is_as_in(
            state, folder, number, listed(folder)[number]
        ):
            return False
        if time.monotonic() > deadline:
            break
    return True


def have_same_files(one: SourceState, other: SourceState) -> bool:
    """The very same files, none of them touched, though the folder that holds them may have been renamed."""

    def files(state: SourceState) -> dict[str, object]:
        return {
            os.path.relpath(path, state.source): state.pages.get(path, stamp) for path, stamp in state.stamps.items()
        }

    return files(one) == files(other)


def content_checksum(state: SourceState, threads: int) -> str | None:
    """Of the files' names within the source, and their bytes. None if they are no longer as `state` found them."""
    hashes = []
    with ThreadPoolExecutor(threads) as pool:

        def add(files: Page) -> None:
            names = [os.path.relpath(path, state.source) for path in files]
            hashes.append(short_hash([names, list(pool.map(_checksum, files))]))

        add([path for path in state.paths if path not in state.pages])
        for folder in state.pages:
            for number, page in enumerate(_pages_of(folder)):
                add(page)
                if not _is_as_in(state, folder, number, page):
                    return None
    return short_hash(hashes) if stamps_now(state.stamps) == state.stamps else None


def _folders_from(folder: Path) -> Iterator[str]:
    yield str(folder)
    for inner in subfolders(folder):
        yield from _folders_from(inner)


def _pages_of(folder: str) -> list[Page]:
    files = [entry.path for entry in entries(Path(folder)) if not is_folder(entry)]
    return [files[start : start + FILES_PER_PAGE] for start in range(0, len(files), FILES_PER_PAGE)]


def _is_as_in(state: SourceState, folder: str, number: int, page: Page) -> bool:
    return state.pages[folder][number : number + 1] == [_page_hash(page, list(map(_facts, page)))]


def _page_hash(page: Page, facts: list[tuple[int, int, int]]) -> str:
    return short_hash([[path.rpartition(os.sep)[2] for path in page], facts])


def _stamp(path: str) -> str:
    return short_hash(_facts(path))


def _facts(path: str) -> tuple[int, int, int]:
    """The time of the last change of status is among them, since no program can set it back."""
    with suppress(OSError):  # such as a link that leads nowhere
        facts = os.stat(path)  # noqa: PTH116
        return facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    return 0, 0, 0


def _checksum(path: str) -> str | None:
    with suppress(OSError):  # a file that cannot be read holds no packed image
        return checksum(Path(path)) if Path(path).is_file() else None
    return None
