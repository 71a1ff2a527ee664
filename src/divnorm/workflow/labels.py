"""What the jobs that draw are told about their inputs: which model each run is, and how it was measured."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from divnorm.files import checksum, short_hash
from divnorm.report.captions import CAPTIONS
from divnorm.results.measurement import file_name
from divnorm.results.plan import Plan
from divnorm.results.request import MeasurementRef, Request, RunRef
from divnorm.results.run import Run
from divnorm.spec.datasets import Dataset
from divnorm.spec.families import Selection
from divnorm.spec.site import Site
from divnorm.spec.study import PAPER_MODELS
from divnorm.workflow.code_hash import Code

MATPLOTLIBRC = Path("matplotlibrc")


class Measurement(NamedTuple):
    code: Code
    settings: dict[str, Any]
    file: str  # in a run's folder. The settings are in its name, so studies cannot mix theirs up.


def measurement(plan: Plan, name: str, code: Code, settings: dict[str, Any]) -> Measurement:
    key = short_hash([code.function, settings] if name in plan.study.measurements else settings)
    return Measurement(code, settings, file_name(name, key))


def request(
    plan: Plan,
    target: str,
    selection: Selection,
    runs: list[Run],
    measurements: Mapping[str, Measurement],
    details: Callable[[Run], dict[str, Any]] = lambda _: {},
) -> dict[str, Any]:
    """`details` gives a run's kept `epochs`, and the `files` in which it differs from `measurements`."""
    study, name = plan.study, plan.study.dataset_in(selection.part)
    dataset = (
        plan.datasets[name].dataset if name else Dataset(f"no data set, since datasets.{selection.part} is left out", 0)
    )
    every = {run.model: run for run in plan.main_runs.get(name or "", ())}
    added = [model for model, norms in study.models.items() if PAPER_MODELS.get(model) != norms]
    added += [model for model, run in every.items() if PAPER_MODELS.get(run.plain_name) != list(run.norms)]
    return Request(
        study=study.name,
        target=target,
        caption=CAPTIONS.get(target, ""),
        results_dir=str(study.results_dir),
        planned_runs=len(plan.select(selection)) if study.partial else None,
        dataset=dataset.title,
        part=selection.part,
        generated=dataset.generated,
        full_size=dataset.full_size,
        runs=[
            RunRef(id=run.id, model=run.model, norms=run.norms, seed=run.seed, varied=run.varied, **details(run))
            for run in runs
        ],
        keep_epochs=sorted(set(study.keep_epochs)) if selection.epochs else [],
        style=study.style,
        matplotlibrc=checksum(MATPLOTLIBRC) if MATPLOTLIBRC.exists() else None,
        added_models=list(dict.fromkeys(added)),
        measurements={
            name: MeasurementRef(file=each.file, settings=each.settings, code=each.code.hash)
            for name, each in measurements.items()
        },
    ).model_dump(mode="json")


def contents(plan: Plan, runs: Iterable[Run], captions: Mapping[str, str]) -> dict[str, Any]:
    """What the report shows. `captions` has the tables and figures that are made."""
    settings = plan.study.model_dump(mode="json", exclude=set(Site.model_fields) - {"results_dir"})
    return {"settings": settings, "runs": sorted({run.id for run in runs}), "captions": dict(captions)}
