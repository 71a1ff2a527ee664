"""Numbers from Miller, Chung and Miller (ICLR 2022)."""

from typing import NamedTuple


class Published(NamedTuple):
    """Top-1 accuracies in percent, from Tables 1 and 2."""

    validation: float
    training: float
    validation_sem: float | None = None
    training_sem: float | None = None


# The models that the paper compares throughout, by their normalizations.
_CANONICAL = ("batch",), ("group",), ("layer",)
EIGHT: tuple[tuple[str, ...], ...] = ((), ("divisive",), *_CANONICAL, *(("divisive", *each) for each in _CANONICAL))
# By normalizations rather than by name, so that a redefined model is not set beside another's numbers.
PUBLISHED: dict[str, dict[tuple[str, ...], Published]] = {
    "imagenet": {
        (): Published(56.49, 53.16),
        ("lrn",): Published(57.55, 54.98),
        ("batch",): Published(59.58, 56.14),
        ("group",): Published(58.57, 57.35),
        ("layer",): Published(59.87, 58.32),
        ("divisive",): Published(59.39, 55.66),
        ("divisive", "batch"): Published(61.33, 59.27),
        ("divisive", "group"): Published(60.35, 59.61),
        ("divisive", "layer"): Published(60.1, 58.32),
    },
    "cifar100": {
        (): Published(49.45, 56.00, 0.072, 0.04),
        ("batch",): Published(53.96, 65.79, 0.07, 0.04),
        ("group",): Published(51.55, 63.62, 0.07, 0.05),
        ("layer",): Published(52.06, 65.00, 0.07, 0.05),
        ("divisive",): Published(50.11, 58.46, 0.21, 0.32),
        ("divisive", "batch"): Published(54.88, 66.35, 0.07, 0.03),
        ("divisive", "group"): Published(52.75, 63.92, 0.15, 0.05),
        ("divisive", "layer"): Published(50.18, 61.74, 0.11, 0.10),
    },
}
# Of the first layer's filters on ImageNet, from Appendix G.
PUBLISHED_WEIGHT_RANGES: dict[tuple[str, ...], tuple[float, float]] = {("divisive",): (-0.96, 1.18), (): (-0.79, 0.94)}
