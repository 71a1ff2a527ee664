"""Running one measurement on one run."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from divnorm.errors import UserError
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.tables import as_csv


def measure(function: str, checkpoint: Checkpoint, settings: dict[str, Any]) -> str:
    """The measurement as CSV text. It is empty for a run that did not learn."""
    if checkpoint.record.status != "learned":
        return ""
    try:
        result = _load(function, checkpoint, settings)(checkpoint, **settings)
    except BaseException:
        checkpoint.steps.save()
        raise
    return as_csv(result, function)


def _load(function: str, checkpoint: Checkpoint, settings: dict[str, Any]) -> Callable[..., Any]:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        loaded: Callable[..., Any] = resolve_name(function)
        inspect.signature(loaded).bind(checkpoint, **settings)
    except (ImportError, AttributeError, TypeError) as error:
        raise UserError(f"Cannot call {function}(checkpoint, **settings): {error}") from error
    return loaded
