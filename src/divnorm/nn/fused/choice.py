"""Finding the fused kernels for a device, and trusting them only once they have matched the plain version there."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import torch
from torch import Tensor

from divnorm.nn.fused.function import Kernels, divisive_fused, load
from divnorm.nn.plain import divisive_plain

TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 1e-2}


class Unavailable(RuntimeError):
    """The fused path was demanded where it cannot run."""


def kernels_for(device: torch.device, dtype: torch.dtype, *, required: bool) -> Kernels | None:
    found = _checked(device, dtype)
    if not isinstance(found, str):
        return found
    if required:
        raise Unavailable(f"DivisiveNorm's fused path cannot run on {device}: {found}")
    _say_once(device, found)
    return None


@cache
def _say_once(device: torch.device, reason: str) -> None:
    warnings.warn(f"DivisiveNorm takes its slower, banded path on {device}: {reason}", RuntimeWarning, stacklevel=1)


@cache
def _checked(device: torch.device, dtype: torch.dtype) -> Kernels | str:
    """The kernels, or why there are none."""
    try:
        kernels = load(device.type)
        # In a thread, which is free of the caller's autocast, inference mode and checkpointing.
        with ThreadPoolExecutor(1) as thread:
            gap = thread.submit(difference, partial(divisive_fused, kernels=kernels), device, dtype).result()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # compilers fail in many ways
        return f"{type(error).__name__}: {error}"
    return kernels if gap <= TOLERANCE[dtype] else f"its results differ from the plain version's by {gap:.1e}"


def difference(path: Callable[..., Tensor], device: torch.device, dtype: torch.dtype) -> float:
    """Of `path(a, values, relu=)` from the plain version: the largest relative one over the output, the gradients and
    both layouts."""
    generator = torch.Generator().manual_seed(0)
    signed, upstream = (3 * torch.rand(2, 2, 48, 5, 7, generator=generator, device="cpu")).to(dtype)
    signed, values = signed - 1, torch.tensor([1.3, 0.7, 1.2, 2.0], dtype=torch.float32, device="cpu")
    gaps = []
    for layout, relu in ((torch.contiguous_format, False), (torch.channels_last, True)):
        expected = _with_gradients(
            lambda a, values: divisive_plain(a, *values),
            (signed.relu() if relu else signed).double(),
            values.double(),
            upstream,
        )
        inputs = (signed.to(device, memory_format=layout), values.to(device), upstream.to(device))
        results = _with_gradients(partial(path, relu=relu), *inputs)
        for result, wanted in zip(results, expected, strict=True):
            gaps.append((result.cpu() - wanted).abs().max() / wanted.abs().max())
    return torch.stack(gaps).max().item()


def _with_gradients(path: Callable[..., Tensor], a: Tensor, values: Tensor, upstream: Tensor) -> list[Tensor]:
    a, values = a.detach().requires_grad_(), values.detach().requires_grad_()
    b = path(a, values)
    d_a, d_values = torch.autograd.grad((b * upstream).sum(), (a, values))
    return [b.detach(), d_a, *d_values]
