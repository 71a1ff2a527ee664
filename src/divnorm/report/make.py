"""Making the table or figure that a stamp describes."""

from pathlib import Path
from pkgutil import resolve_name

from divnorm.report.request import Request
from divnorm.report.results import Results


def make(request: Request, results_dir: Path, stem: Path) -> None:
    results = Results(request, results_dir)
    if request.function.startswith("divnorm.figures.") and not results.learned:
        reason = "No run learned." if request.runs else "The study has none of this figure's models."
        if request.planned_runs and not request.runs:
            reason = "No run is ready yet."
        # By name: every figure depends on that module anyway, and tables must not.
        resolve_name("divnorm.figures.sheet:blank")(results, stem, reason)
    else:
        resolve_name(request.function)(results, stem, **request.options)
