"""The runs and measurements that the claims rest on. Light enough for the Snakefile."""

from dataclasses import replace

from divnorm.spec.families import Norms, Selection, exactly
from divnorm.spec.published import EIGHT

NONORM: Norms = ()
LRN, BATCH, GROUP, LAYER, DIVISIVE = ("lrn",), ("batch",), ("group",), ("layer",), ("divisive",)
D_BATCH, D_GROUP, D_LAYER = DIVISIVE + BATCH, DIVISIVE + GROUP, DIVISIVE + LAYER
CANONICAL, COMBINED = (BATCH, GROUP, LAYER), (D_BATCH, D_GROUP, D_LAYER)
FOUR = (NONORM, DIVISIVE, BATCH, D_BATCH)

EVIDENCE = {
    "cifar100": Selection("cifar100", exactly(*EIGHT)),
    "imagenet": Selection("imagenet", exactly(*EIGHT, LRN)),
    "sweep": Selection("cifar100", exactly(DIVISIVE, *COMBINED), sweep=True),
    "spectra": Selection("imagenet", exactly(*EIGHT), ("radial_power", "circular_variance")),
    "correlation": Selection("imagenet", exactly(*EIGHT), ("correlation_by_filter",)),
    "manifolds": Selection("imagenet", exactly(*FOUR), ("manifolds_relu",)),
    "simulation": Selection("imagenet", exactly(*FOUR), ("manifolds_relu", "manifolds_simulated")),
    "divisive steps": Selection("imagenet", exactly(*COMBINED), ("manifolds_relu", "manifolds_other")),
    "gini": Selection("cifar100", exactly(*EIGHT), ("gini",)),
    "activity": Selection("cifar100", exactly(*EIGHT), ("activity",)),
    "attacks": Selection("imagenet", exactly(*EIGHT), ("attacks",)),
    "shape bias": Selection("imagenet", exactly(*FOUR), ("shape_bias",)),
}
# The paper trains each model once on ImageNet, which earns no verdict. These are judged on CIFAR-100's seeds too.
ON_CIFAR = {
    name: f"{name} on cifar100" for name in ("correlation", "manifolds", "simulation", "divisive steps", "attacks")
}
EVIDENCE |= {repeated: replace(EVIDENCE[name], part="cifar100", repeat=True) for name, repeated in ON_CIFAR.items()}
