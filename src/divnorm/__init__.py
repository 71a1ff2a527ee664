"""Divisive normalization in AlexNet: the layer, the models and the analyses of Miller et al. (2022)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from divnorm import analysis
    from divnorm.measure.any_model import measure
    from divnorm.models import build_model, load_model
    from divnorm.nn.divisive import DivisiveNorm
    from divnorm.studies import open_study

__version__ = "0.1.0"
__all__ = ["DivisiveNorm", "analysis", "build_model", "load_model", "measure", "open_study"]

# Loaded on first use: importing torch takes seconds, and most jobs do not need it.
_HOMES = {"DivisiveNorm": "nn.divisive", "build_model": "models", "load_model": "models", "open_study": "studies"}


def __getattr__(name: str) -> Any:
    if name in ("analysis", "measure"):
        return import_module(f"divnorm.{name}")
    if name in _HOMES:
        return getattr(import_module(f"divnorm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'divnorm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
