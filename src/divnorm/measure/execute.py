"""Running one measurement on one run."""

import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from divnorm.errors import UserError
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.tables import as_csv
from divnorm.results.record import weights_name

NO_ROWS = "\n"  # a file of no bytes would say that the run has yet to be measured
_OF_A_DEAD_NETWORK = ValueError, ArithmeticError, LookupError


def measure(function: str, checkpoint: Checkpoint, settings: dict[str, Any]) -> str:
    """The measurement as CSV text. It is empty for a run that diverged, or that failed to learn and has no weights.

    A run that failed to learn is measured for the comparisons. Its network may be dead, which is no error.
    """
    status, has_weights = checkpoint.record.status, (checkpoint.folder / weights_name(checkpoint.epoch)).exists()
    if status == "diverged" or (status == "failed_to_learn" and not has_weights):
        return ""
    try:
        result = _load(function, checkpoint, settings)(checkpoint, **settings)
    except BaseException as error:
        checkpoint.steps.save()
        if status == "learned" or isinstance(error, UserError) or not isinstance(error, _OF_A_DEAD_NETWORK):
            raise
        logging.getLogger("divnorm").warning("The run failed to learn, and %s gives no rows: %r", function, error)
        return NO_ROWS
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
