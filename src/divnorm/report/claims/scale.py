"""Whether a study is as large as the paper's."""

import math
from collections.abc import Mapping
from typing import Any

from divnorm.config.resolve import recipe
from divnorm.config.study import Study
from divnorm.data.catalog import DATASETS
from divnorm.measure.catalog import MEASUREMENTS
from divnorm.report.results import Results
from divnorm.train.recipe import Recipe

FULL, REDUCED, GENERATED = "at the paper's scale", "at reduced scale", "SYNTHETIC data"
SIZES = ("images", "classes", "samples", "dimensions", "points", "steps", "probes", "trials")


def scale_of(results: Results, sweep: bool) -> str:
    """Reduced if the data, the network, the schedule, the runs or an analysis are smaller than the paper's."""
    request, paper = results.request, Study()
    if request.generated:
        return GENERATED
    if not results.records or request.dataset == "Imagenette":
        return REDUCED
    record, wanted = next(iter(results.records.values())), recipe(paper, "NoNorm", request.role)
    data, cells = record.data, len(paper.sweep.lam) * len(paper.sweep.k)
    runs = cells if sweep else getattr(paper.seeds, request.role)
    smaller = [
        (len(data.classes), data.training_images, data.validation_images) != request.full_size,
        record.settings.network.width < wanted.network.width,
        record.settings.epochs < wanted.epochs,
        len(results.records) < runs * len(results.norms),
        *(_is_smaller(name, each.settings, paper) for name, each in request.measurements.items()),
    ]
    return REDUCED if any(smaller) else FULL


def steps_against_paper(results: Results) -> tuple[int, int]:
    """The optimizer's steps in a run of this study, and in one of the paper's."""
    record, role = next(iter(results.records.values())), results.request.role
    full_size = DATASETS[role].full_size
    assert full_size is not None  # a role is named after the paper's data set
    return _steps(record.settings, record.data.training_images), _steps(recipe(Study(), "NoNorm", role), full_size[1])


def _steps(settings: Recipe, images: int) -> int:
    return settings.epochs * settings.steps_per_epoch(images)


def _is_smaller(measurement: str, settings: Mapping[str, Any], paper: Study) -> bool:
    """None stands for no limit."""
    sections = paper.analyses.model_dump()
    usual = {name: value for each in MEASUREMENTS[measurement].sections for name, value in sections[each].items()}
    return any((settings[name] or math.inf) < (usual[name] or math.inf) for name in SIZES if name in usual)
