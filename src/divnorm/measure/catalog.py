"""The built-in measurements: the function behind each, and what it reads."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Kind:
    function: str  # called with a Checkpoint and the settings; returns a table
    sections: tuple[str, ...] = ()  # of `analyses`
    reads: Literal["weights", "images", "stimuli"] = "weights"
    uses_gpu: bool = False


_MEAN_FIELD = ("manifolds", "mean_field")
MEASUREMENTS = {
    "filters": Kind("divnorm.measure.filters:measure"),
    "radial_power": Kind("divnorm.measure.radial_power:measure"),
    "circular_variance": Kind("divnorm.measure.circular_variance:measure"),
    "correlation": Kind("divnorm.measure.correlation:measure", ("correlation",)),
    "correlation_by_filter": Kind("divnorm.measure.correlation_by_filter:measure", ("correlation",)),
    "gini": Kind("divnorm.measure.gini:measure", ("gini",), "images"),
    "activity": Kind("divnorm.measure.activity:measure", ("activity",), "images"),
    "attacks": Kind("divnorm.measure.attacks:measure", ("attacks",), "images", uses_gpu=True),
    "shape_bias": Kind("divnorm.measure.shape_bias:measure", (), "stimuli"),
    "manifolds_relu": Kind("divnorm.measure.mean_field:at_relus", _MEAN_FIELD, "images"),
    "manifolds_other": Kind("divnorm.measure.mean_field:at_other_operations", _MEAN_FIELD, "images"),
    "manifolds_simulated": Kind("divnorm.measure.simulation:measure", ("manifolds", "simulation"), "images"),
}
