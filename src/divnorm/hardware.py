"""Choosing the device, the precision and the divisive layer's path, and saying what they were."""

import ctypes
import logging
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from divnorm.errors import UserError
from divnorm.gpu_locks import own_gpu
from divnorm.nn.architecture import DivisivePath
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.fused.choice import Unavailable, kernels_for
from divnorm.nn.norms import ExactResponseNorm
from divnorm.nn.response_norm import take_banded_path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def set_up(wanted: str, threads: int) -> torch.device:
    """Prepare this process to compute on `cpu`, `cuda` or, with `auto`, the best there is."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise UserError(
            f"This study expects a GPU (device: cuda), and torch finds none. {software(torch.device('cuda'))}. If this "
            "machine has a GPU, install a torch build that suits the driver. To work without a GPU, set device: cpu."
        )
    # Before any thread starts, since threads inherit it. Squaring makes denormals, which are very slow.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    if wanted != "cpu" and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        if torch.cuda.device_count() > 1:
            names = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
            torch.cuda.set_device(own_gpu(names))
        device = torch.device("cuda", torch.cuda.current_device())
        check_build(torch.cuda.get_device_capability(device), torch.cuda.get_arch_list())
        return device
    return torch.device("cpu")


def check_build(capability: tuple[int, int], built_for: list[str]) -> None:
    """A GPU that is older than all that torch has kernels for would fail at its first operation."""
    oldest = min(map(int, re.findall(r"(?:sm|compute)_(\d+)", " ".join(built_for))), default=0)
    if 10 * capability[0] + capability[1] < oldest:
        raise UserError(
            f"This GPU has compute capability {capability[0]}.{capability[1]}, and torch {torch.__version__} has "
            f"kernels only for {', '.join(built_for)}. Ask for a newer GPU with slurm.gpu_type, or install a build "
            "for an older CUDA from pytorch.org/get-started."
        )


def software(device: torch.device) -> str:
    build = f"torch build: {torch.__version__}, {f'CUDA {torch.version.cuda}' if torch.version.cuda else 'no CUDA'}"
    return f"NVIDIA driver: {_driver()}. {build}" if device.type == "cuda" else build


def choose_precision(wanted: str, device: torch.device) -> str:
    if wanted == "auto":
        return "bfloat16" if has_bfloat16(device) else "float32"
    if wanted == "bfloat16" and not has_bfloat16(device):
        raise UserError(
            f"This run trains in bfloat16, which {_device_name(device)} lacks. Use other hardware, or set "
            "training.precision to float32. Runs in float32 are stored as new runs, and train from the start."
        )
    return wanted


def use_precision(precision: str) -> None:
    """TensorFloat-32 only where bfloat16 was asked for: float32 means float32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "bfloat16"


@contextmanager
def exact_float32() -> Iterator[None]:
    """By default a GPU rounds a convolution's inputs to TensorFloat-32, and a caller may allow more rounding.

    torch has older and newer settings for this. The older cannot be read while the two disagree, so both are set.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kinds = backends.cuda.matmul, mkldnn.matmul, cudnn.conv, cudnn.rnn, mkldnn.conv

    def allow(precisions: list[str]) -> None:
        on_gpu, on_cpu, convolutions = precisions[:3]
        torch.set_float32_matmul_precision("medium" if on_cpu == "bf16" else "high" if on_gpu == "tf32" else "highest")
        cudnn.allow_tf32 = convolutions == "tf32"
        for kind, precision in zip(kinds, precisions, strict=True):
            kind.fp32_precision = precision

    before = [kind.fp32_precision for kind in kinds]
    allow(["ieee"] * len(kinds))
    try:
        yield
    finally:
        allow(before)


def choose_divisive_path(
    model: torch.nn.Module, wanted: DivisivePath, device: torch.device, precision: str
) -> DivisivePath | None:
    """Put all the model's divisive layers on one path, and return it. None if it has only variants, or none."""
    layers = [layer for layer in model.modules() if isinstance(layer, DivisiveNorm) and not layer.is_variant]
    if layers and wanted in ("auto", "fused"):
        try:
            # Even under autocast, calibration and some normalizations hand the layer float32.
            for dtype in {torch.float32, getattr(torch, precision)}:
                kernels_for(device, dtype, required=True)
            wanted = "fused"
        except Unavailable as error:
            if wanted == "fused":
                raise UserError(f"{error}. Set divisive_path to auto or banded.") from error
            log_slow_path(f"the banded path is used, since {error}")
            wanted = "banded"
    for layer in layers:
        layer.path = wanted
    return wanted if layers else None


def speed_up_response_norms(model: torch.nn.Module, device: torch.device, precision: str) -> None:
    """For training in bfloat16 on a GPU, where the time of PyTorch's LRN goes into moving memory."""
    if device.type == "cpu" or precision != "bfloat16":
        return
    try:
        for layer in model.modules():
            if type(layer) is ExactResponseNorm:
                take_banded_path(layer, device)
    except Unavailable as error:
        log_slow_path(f"PyTorch's own LRN is used, since {error}")


def log_slow_path(reason: str) -> None:
    """To the job's log. Outside a job, that is to standard error."""
    logging.getLogger("divnorm").warning("Slow path: %s", reason)


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool({"avx512_bf16", "amx_bf16"} & set(_cpu_fact("flags").split()))


def has_matrix_unit() -> bool:
    """Whether the CPU has Intel's AMX."""
    return "amx_bf16" in _cpu_fact("flags").split()


def describe(device: torch.device) -> dict[str, Any]:
    return {"device": device.type, "name": _device_name(device), "threads": torch.get_num_threads()}


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return _cpu_fact("model name") or platform.machine()


def _cpu_fact(name: str) -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(name):
                return line.partition(":")[2].strip()
    return ""


def _driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError, IndexError):
        return subprocess.run(query, capture_output=True, text=True, check=True, timeout=10).stdout.split()[0]
    return "none found"


def keep_freed_memory(*, large: bool = True) -> None:
    """Otherwise glibc hands each large tensor back to the system, and every step faults it in again.

    Measurements keep no `large` blocks, of over 32 MB: their gigabytes of varying size would fragment the heap.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(*((_M_MMAP_MAX, 0) if large else (_M_MMAP_THRESHOLD, 2**25)))
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1 if large else 2**28)
