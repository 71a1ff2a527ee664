"""The mathematics of the paper's analyses: arrays in, numbers out. Imports no other part of the package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from divnorm.analysis.activations import record_activations as record_activations
    from divnorm.analysis.activity import activation_probability as activation_probability
    from divnorm.analysis.correlation import filter_correlation as filter_correlation
    from divnorm.analysis.cue_conflict import shape_bias as shape_bias
    from divnorm.analysis.fourier import radial_power as radial_power
    from divnorm.analysis.manifolds.capacity import manifold_capacity as manifold_capacity
    from divnorm.analysis.manifolds.geometry import manifold_geometry as manifold_geometry
    from divnorm.analysis.manifolds.simulation import simulated_capacity as simulated_capacity
    from divnorm.analysis.orientation import circular_variance as circular_variance
    from divnorm.analysis.significance import compare_samples as compare_samples
    from divnorm.analysis.sparsity import gini as gini

# Loaded on first use, so that a job pays only for the analysis it runs.
_HOMES = {
    "activation_probability": "activity",
    "circular_variance": "orientation",
    "compare_samples": "significance",
    "filter_correlation": "correlation",
    "gini": "sparsity",
    "manifold_capacity": "manifolds.capacity",
    "manifold_geometry": "manifolds.geometry",
    "radial_power": "fourier",
    "record_activations": "activations",
    "shape_bias": "cue_conflict",
    "simulated_capacity": "manifolds.simulation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'divnorm.analysis' has no attribute {name!r}")
    return getattr(import_module(f"divnorm.analysis.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
