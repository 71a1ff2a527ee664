"""Whether a study is as large as the paper's."""

import math
from collections.abc import Mapping
from typing import Any

from divnorm.results.reader import Results
from divnorm.spec.families import Selection
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study

FULL, REDUCED, GENERATED = "at the paper's scale", "at reduced scale", "SYNTHETIC data"
SIZES = ("images", "classes", "samples", "dimensions", "points", "steps", "probes", "trials")


def scale_of(results: Results, source: Selection) -> str:
    """Reduced if the data, the network, the schedule, the runs or an analysis are smaller than the paper's."""
    inputs, paper = results.inputs, Study()
    if inputs.generated:
        return GENERATED
    if not results.records or inputs.dataset == "Imagenette":
        return REDUCED
    record, wanted = next(iter(results.records.values())), recipe(paper, "NoNorm", inputs.part)
    data, cells = record.data, len(paper.sweep.lam) * len(paper.sweep.k)
    runs = cells if source.sweep else paper.repeat_on_cifar if source.repeat else len(paper.seeds_in(inputs.part))
    smaller = [
        (len(data.classes), data.training_images, data.validation_images) != inputs.full_size,
        record.settings.network.width < wanted.network.width,
        record.settings.epochs < wanted.epochs,
        len(results.records) < runs * len(results.traits),
        *(_is_smaller(name, each.settings, paper) for name, each in inputs.measurements.items()),
    ]
    return REDUCED if any(smaller) else FULL


def _is_smaller(measurement: str, settings: Mapping[str, Any], paper: Study) -> bool:
    """None stands for no limit."""
    usual = paper.analyses.of(measurement)
    return any((settings[name] or math.inf) < (usual[name] or math.inf) for name in SIZES if name in usual)
