"""What this machine has, and whether a study's jobs get a GPU."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from divnorm.spec.study import Study
from divnorm.workflow.frozen import ON_CLUSTER

# A container's limit, in either version of cgroups.
MEMORY_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def local_gpus() -> int:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return len([name for name in visible.split(",") if name.strip() not in ("", "-1")])
    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True, timeout=30).stdout
        return sum(line.startswith("GPU ") for line in listing.splitlines())
    return 0


def local_memory_mb() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(path.read_bytes()))
    return min(limits) // 10**6


def is_on_cluster() -> bool:
    """Whether this workflow was started with our Slurm profile."""
    return bool(os.environ.get(ON_CLUSTER))


def uses_gpu(study: Study, *, on_cluster: bool | None = None) -> bool:
    """Without `on_cluster`, for the way that this workflow was started."""
    if study.device != "auto":
        return study.device == "cuda"
    slurm, on_cluster = study.slurm, is_on_cluster() if on_cluster is None else on_cluster
    return bool(slurm.gpu_partition or slurm.gpu_type or slurm.gpu_options or (not on_cluster and local_gpus()))
