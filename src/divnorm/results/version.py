"""Which divnorm made a result."""

import json
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from divnorm import __version__


@cache
def made_by() -> dict[str, str | None]:
    return {"version": __version__, "commit": _commit()}


def _commit() -> str | None:
    """Of the checkout, or of the repository that pip installed from."""
    checkout = Path(__file__).parents[3]
    with suppress(OSError, ImportError, KeyError, subprocess.SubprocessError):
        if (checkout / ".git").exists():
            command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--exclude=*"]
            return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
        return str(json.loads(distribution("divnorm").read_text("direct_url.json") or "{}")["vcs_info"]["commit_id"])
    return None
