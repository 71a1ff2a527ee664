"""The runs and measurements that the claims rest on. Light enough for the Snakefile."""

from divnorm.config.fields import Role
from divnorm.figures.catalog import Entry
from divnorm.figures.families import Choice, Norms, exactly

NONORM: Norms = ()
LRN, BATCH, GROUP, LAYER, DIVISIVE = ("lrn",), ("batch",), ("group",), ("layer",), ("divisive",)
D_BATCH, D_GROUP, D_LAYER = DIVISIVE + BATCH, DIVISIVE + GROUP, DIVISIVE + LAYER
CANONICAL, COMBINED = (BATCH, GROUP, LAYER), (D_BATCH, D_GROUP, D_LAYER)
EIGHT = (NONORM, DIVISIVE, *CANONICAL, *COMBINED)
FOUR = (NONORM, DIVISIVE, BATCH, D_BATCH)


def _source(role: Role, models: Choice, *measurements: str, sweep: bool = False) -> Entry:
    return Entry("divnorm.report.claims.judge:write", role, models, measurements, sweep)


SOURCES = {
    "cifar100": _source("cifar100", exactly(*EIGHT)),
    "imagenet": _source("imagenet", exactly(*EIGHT, LRN)),
    "sweep": _source("cifar100", exactly(DIVISIVE, *COMBINED), sweep=True),
    "spectra": _source("imagenet", exactly(*EIGHT), "radial_power", "circular_variance"),
    "correlation": _source("imagenet", exactly(*EIGHT), "correlation_by_filter"),
    "manifolds": _source("imagenet", exactly(*FOUR), "manifolds_relu"),
    "simulation": _source("imagenet", exactly(*FOUR), "manifolds_relu", "manifolds_simulated"),
    "divisive steps": _source("imagenet", exactly(*COMBINED), "manifolds_relu", "manifolds_other"),
    "gini": _source("cifar100", exactly(*EIGHT), "gini"),
    "activity": _source("cifar100", exactly(*EIGHT), "activity"),
    "attacks": _source("imagenet", exactly(*EIGHT), "attacks"),
    "shape bias": _source("imagenet", exactly(*FOUR), "shape_bias"),
}
