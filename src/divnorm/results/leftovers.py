"""The files that only an unfinished run needs. A job that is killed as it finishes leaves them behind."""

import re
from pathlib import Path

from divnorm.results.record import is_finished

WHILE_UNFINISHED = re.compile(r"started\.json|resume(-previous)?\.(safetensors|damaged)|\.[^/]+\.[0-9a-f]{8}\.tmp")


def discard_leftovers(folder: Path) -> None:
    """Does nothing to a run that is not finished."""
    for path in list(folder.iterdir()) if is_finished(folder) else ():
        if WHILE_UNFINISHED.fullmatch(path.name):
            path.unlink(missing_ok=True)
