"""The job behind every figure and table, the claims and the report. It reads only what its rule gives it."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from divnorm.results.inputs import FigureInputs
from divnorm.results.output import checksums, write_output_record
from divnorm.results.reader import Results
from divnorm.workflow.code_hash import Code
from divnorm.workflow.freshness import stored_files
from divnorm.workflow.frozen import frozen_study
from divnorm.workflow.logs import as_job, log_to


def main(snakemake: Any) -> None:
    sys.path.append(str(Path.cwd()))  # for a user's own module
    log_to(Path(snakemake.log[0]))
    with as_job():
        sources = stored_files(snakemake.input, frozen_study().results_dir)
        draw(list(map(Path, snakemake.output)), dict(snakemake.params.items()), sources)


def draw(outputs: Sequence[Path], params: Mapping[str, Any], sources: Sequence[Path]) -> None:
    """Calls `params["code"]` with the results that `labels` describes, if there are any, and the other `params`."""
    code, stem, read = Code.parse(params["code"]), outputs[0].with_suffix(""), checksums(sources)
    made_with = {**params, "code": str(code)}
    options = {name: value for name, value in params.items() if name not in ("code", "labels", "caption")}
    if "labels" not in params:
        resolve_name(code.function)(stem, **options)
    elif _has_something_to_show(results := Results(FigureInputs(**params["labels"])), outputs[0], options):
        resolve_name(code.function)(results, stem, **options)
    else:
        from divnorm.figures.sheet import blank

        blank(results, stem, _why_empty(results.inputs))
    write_output_record(outputs, made_with, read)


def _has_something_to_show(results: Results, output: Path, options: Mapping[str, Any]) -> bool:
    """A table lists the runs that did not learn, and a comparison of pairs counts those that have an accuracy."""
    return bool(results.learned or output.suffix != ".png" or ("pairs" in options and results.failed))


def _why_empty(inputs: FigureInputs) -> str:
    if inputs.without_weights:
        return "No run that learned has this measurement. Making it needs the weights, which are not here."
    if inputs.runs:
        return "No run learned."
    return "No run is ready yet." if inputs.planned_runs else "The study plans no run for this figure."
