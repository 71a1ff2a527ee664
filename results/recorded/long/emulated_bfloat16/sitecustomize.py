"""bfloat16 training on a processor that lacks it, at about the speed of float32.

bfloat16 hardware rounds the factors of a product, sums in float32 and rounds the result. This does the same with
float32's kernels, in both passes. Python loads the file by itself if its folder is on PYTHONPATH.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from divnorm.networks import hardware


def rounding(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def rounded(*arguments: Any, **options: Any) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return product(*arguments, **options)
        factors = [each.bfloat16().float() if isinstance(each, Tensor) else each for each in arguments]
        with torch.autocast("cpu", enabled=False):
            return product(*factors, **options).bfloat16()

    return rounded


functional.conv2d = rounding(functional.conv2d)
functional.linear = rounding(functional.linear)
Tensor.__matmul__ = rounding(Tensor.__matmul__)
hardware.has_bfloat16 = lambda device: True
