"""The error for what a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. Jobs and the workflow show its message without a traceback."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or all of them.

    >>> suggestion("epoch", ["epochs", "momentum"])
    "Did you mean 'epochs'?"
    """
    spelled = {name.lower(): name for name in known}
    near = get_close_matches(word.lower(), spelled, n=1)
    return f"Did you mean {spelled[near[0]]!r}?" if near else f"Choose from: {', '.join(spelled.values())}."
