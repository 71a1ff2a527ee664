"""The last check of an archive: none of its files may name a folder, a host or an account of the site.

What divnorm writes into an archive names none. This check is for what the user wrote, and what their code wrote.
"""

import getpass
import json
import os
import re
import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from divnorm.archive.folder import PACKAGE
from divnorm.archive.results import RESULTS
from divnorm.errors import UserError
from divnorm.spec.site import Downloads
from divnorm.spec.study import Study

_HAS_EXAMPLES_OF_PATHS = Path("src/divnorm/cli/new_folder/local.yaml")
_NEVER_EDITED = "envs/lock.txt", "envs/divnorm.yaml", "config/settings.md", "config/schema.json", "LICENSE"
_OF_ANY_MACHINE = "bin", "dev", "etc", "lib", "proc", "sys", "usr"


def check_names_no_site(
    folder: Path, study: Study, further_folders: Iterable[Path] = (), users_outputs: Collection[Path] = ()
) -> None:
    """`users_outputs` are relative to `folder`."""
    paths = _pattern(_paths(study, further_folders))
    names = _pattern(_distinctive([*_names(study), *_quoted_folders(folder)], folder))
    own = tuple(study.measurements)
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        if (name := file.relative_to(folder)) == _HAS_EXAMPLES_OF_PATHS:
            continue
        # A short name turns up by chance in a picture, and among the classes of a data set.
        is_users_text = not name.is_relative_to(RESULTS) or (file.suffix == ".csv" and file.name.startswith(own))
        is_users_text |= any(map(name.is_relative_to, users_outputs)) and file.suffix not in (".png", ".pdf")
        content = file.read_bytes()
        if found := paths.search(content) or (is_users_text and names.search(content)):
            raise UserError(
                f"{name} names {os.fsdecode(found[0])}, and an archive must hold no folder, host or account of your "
                "site. Take the name out of that file, or out of the setting or the code that put it there."
            )


def _paths(study: Study, further: Iterable[Path]) -> Iterator[str]:
    """One such as /tmp or /data says nothing about a site."""
    folders = [Path.cwd(), Path("~").expanduser(), PACKAGE.parent, study.results_dir, study.data_dir, *further]
    folders += [Path(path) for path in (study.node_dir, *dict(study.sources).values()) if path]
    for path in {each for folder in folders for each in (folder.absolute(), folder.resolve()) if len(each.parts) > 2}:
        yield from (str(path), json.dumps(str(path))[1:-1])


def _names(study: Study) -> Iterator[str | None]:
    with suppress(KeyError, OSError):  # a container's user may have no name
        yield getpass.getuser()
    yield from (socket.gethostname(), socket.gethostname().partition(".")[0], study.slurm.account)
    yield from (urlsplit(own.url).hostname for name, own in study.downloads if own != getattr(Downloads(), name))


def _quoted_folders(folder: Path) -> set[str]:
    """The first two parts of each absolute path in the code and the settings, if this machine has such a place."""
    files = [file for file in folder.rglob("*") if file.is_file() and not file.is_relative_to(folder / RESULTS)]
    quoted = (re.findall(rb"""["'](/[\w.-]+/[\w.-]+)""", file.read_bytes()) for file in files)
    places = {os.fsdecode(place) for found in quoted for place in found}
    return {place for place in places if Path(place).parts[1] not in _OF_ANY_MACHINE and os.access(place, os.F_OK)}


def _distinctive(names: Iterable[str | None], folder: Path) -> list[str]:
    """A word that divnorm itself uses, such as root or gpu, says nothing about a site."""
    files = [*PACKAGE.rglob("*.*"), *(folder / name for name in _NEVER_EDITED)]
    ours = b"\n".join(file.read_bytes() for file in files if file.is_file() and "__pycache__" not in file.parts)
    return [name for name in names if name and len(name) > 2 and not _pattern([name]).search(ours)]


def _pattern(words: Iterable[str]) -> re.Pattern[bytes]:
    """Each as a whole word. The look behind comes last, so that the search can skip to a word's first letter."""
    escaped = [re.escape(os.fsencode(word)) for word in sorted(set(words), reverse=True)]
    return re.compile(b"|".join(rb"%b(?<![\w.]%b)(?![\w-])" % (word, word) for word in escaped) or rb"(?!)")
