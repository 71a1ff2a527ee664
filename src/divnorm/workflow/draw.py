"""The job behind every figure and table, the claims and the report. It reads only what its rule gives it."""

import gc
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from divnorm.results.output import checksums, write_output_record
from divnorm.results.reader import Results
from divnorm.results.request import Request
from divnorm.workflow.code_hash import Code
from divnorm.workflow.logs import as_job, log_to
from divnorm.workflow.sources import sources_of


def main(snakemake: Any) -> None:
    gc.disable()  # the job lives for seconds, and collecting would take a good part of them
    sys.path.append(str(Path.cwd()))  # for a user's own module
    log_to(Path(snakemake.log[0]))
    with as_job():
        draw(list(map(Path, snakemake.output)), dict(snakemake.params.items()), sources_of(snakemake.input))


def draw(outputs: Sequence[Path], params: Mapping[str, Any], sources: Sequence[Path]) -> None:
    """Calls `params["code"]` with the results that `labels` describes, if there are any, and the other `params`."""
    code, stem, read = Code.parse(params["code"]), outputs[0].with_suffix(""), checksums(sources)
    made_with = {**params, "code": str(code)}
    options = {name: value for name, value in params.items() if name not in ("code", "labels", "caption")}
    if "labels" not in params:
        resolve_name(code.function)(stem, **options)
    elif (results := Results(Request(**params["labels"]))).learned or outputs[0].suffix != ".png":
        resolve_name(code.function)(results, stem, **options)
    else:
        from divnorm.figures.sheet import blank

        blank(results, stem, _why_empty(results.request))
    write_output_record(outputs, made_with, read)


def _why_empty(request: Request) -> str:
    if request.runs:
        return "No run learned."
    return "No run is ready yet." if request.planned_runs else "The study has none of this figure's models."
