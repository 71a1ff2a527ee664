"""Making the table or figure that a stamp describes."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from divnorm.report.request import Request
from divnorm.report.results import Results


def make(settings: dict[str, Any], results_dir: Path, stem: Path) -> None:
    request = Request.model_validate(settings)
    results = Results(request, results_dir)
    if request.function.startswith("divnorm.figures.") and not results.learned:
        reason = "No run learned." if request.runs else "The study has none of this figure's models."
        # By name: every figure depends on that module anyway, and tables must not.
        resolve_name("divnorm.figures.sheet:blank")(results, stem, reason)
    else:
        resolve_name(request.function)(results, stem, **request.options)
