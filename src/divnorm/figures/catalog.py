"""Every table and figure: the function that makes it, and what it is made from."""

from dataclasses import dataclass, field

from divnorm.config.fields import Role
from divnorm.figures.families import FAMILIES, Choice, all_but_lrn, everything, exactly, family


@dataclass(frozen=True)
class Entry:
    function: str  # called with the results, the path of its outputs less their suffix, and the options
    role: Role
    models: Choice = everything
    measurements: tuple[str, ...] = ()
    sweep: bool = False
    options: dict[str, str] = field(default_factory=dict)


def _figure(function: str, role: Role, models: Choice, *measurements: str, **options: str) -> Entry:
    return Entry(f"divnorm.figures.{function}", role, models, measurements, options=options)


def _sweep(function: str, canonical: str) -> Entry:
    return Entry(f"divnorm.figures.sweep:{function}", "cifar100", exactly(("divisive", canonical)), sweep=True)


def _numbered(first: int, entries: list[Entry]) -> dict[str, Entry]:
    return {f"fig{number:02d}": entry for number, entry in enumerate(entries, first)}


# Divisive, NoNorm, DivisiveBatch and Batch, in the order of their figures.
_FOUR = ("divisive",), (), ("divisive", "batch"), ("batch",)
_EVERY_OPERATION = "manifolds_relu", "manifolds_other"

CATALOG = {
    "table1": Entry("divnorm.report.accuracy_table:write", "imagenet"),
    "table2": Entry("divnorm.report.accuracy_table:write", "cifar100"),
    "fig01": _figure("learning_curves:by_model", "cifar100", everything),
    "fig02": _figure("fourier:radial_power", "imagenet", all_but_lrn, "radial_power"),
    **_numbered(3, [_figure("filters:by_channel", "imagenet", exactly(norms), "filters") for norms in _FOUR[:2]]),
    "fig05": _figure("manifolds:at_relus", "imagenet", exactly(*_FOUR), "manifolds_relu"),
    "fig06": _figure("sparsity:gini", "cifar100", all_but_lrn, "gini"),
    **_numbered(7, [_sweep("accuracy", name) for name in FAMILIES]),
    **_numbered(10, [_sweep("parameters", name) for name in FAMILIES]),
    **_numbered(
        13,
        [_figure("manifolds:by_operation", "imagenet", family(name), *_EVERY_OPERATION) for name in FAMILIES],
    ),
    "fig16": _figure("simulation:compare", "imagenet", exactly(*_FOUR), "manifolds_relu", "manifolds_simulated"),
    **_numbered(17, [_figure("activity:distributions", "cifar100", family(name), "activity") for name in FAMILIES]),
    **_numbered(20, [_figure("filters:in_colour", "imagenet", exactly(norms), "filters") for norms in _FOUR]),
    **_numbered(
        24,
        [
            _figure("attacks:curves", "imagenet", everything, "attacks", attack=name)
            for name in ("pgd", "fgsm", "noise")
        ],
    ),
    "fig27": _figure("shape_bias:by_category", "imagenet", family("batch"), "shape_bias"),
    **_numbered(28, [_figure("correlation:by_distance", "imagenet", family(name), "correlation") for name in FAMILIES]),
    "fig31": _figure("orientation:violins", "imagenet", all_but_lrn, "circular_variance"),
}
