"""What a rule asks of any executor, and of Slurm in particular."""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from divnorm.results.plan import Plan
from divnorm.spec.site import Slurm
from divnorm.workflow.costs import Cost

WARNING_SECONDS = 120
_ON_CLUSTER = "DIVNORM_ON_CLUSTER"


def is_on_cluster(workflow: Any) -> bool:
    """Whether the Slurm profile is in use. Jobs, which are not given the profile, inherit the answer."""
    if workflow.is_main_process:
        os.environ[_ON_CLUSTER] = (
            "yes" if "divnorm_on_cluster" in workflow.resource_settings.overwrite_resource_scopes else ""
        )
    return bool(os.environ.get(_ON_CLUSTER))


@cache
def local_gpus() -> int:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return len([name for name in visible.split(",") if name.strip() not in ("", "-1")])
    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True, timeout=30).stdout
        return sum(line.startswith("GPU ") for line in listing.splitlines())
    return 0


def resources(plan: Plan, estimate: Callable[..., Cost], *, gpu: bool, warning: bool) -> dict[str, Any]:
    """`gpu`: the job can use one. `warning`: it saves its state when it is told that its time is nearly up."""
    study, slurm = plan.study, plan.study.slurm
    if study.device == "auto":
        gpu = gpu and bool(slurm.gpu_partition or slurm.gpu_type or (not os.environ.get(_ON_CLUSTER) and local_gpus()))
    gpu = gpu and study.device != "cpu"

    @cache
    def cost(run: str | None, dataset: str | None) -> Cost:
        return estimate(study, plan.run_at(run) if run else plan.datasets[str(dataset)], gpu)

    def limit(name: str, wildcards: Any, attempt: int) -> int:
        return limits(cost(wildcards.get("run"), wildcards.get("dataset")), attempt, slurm)[name]

    # What is not set is left to the profile's default resources.
    site = {
        "gpu_model": slurm.gpu_type if gpu else None,
        "slurm_account": slurm.account,
        "slurm_partition": slurm.gpu_partition if gpu else slurm.cpu_partition,
        "slurm_extra": f"--signal=TERM@{WARNING_SECONDS}" if warning else None,
    }
    asked = {"gpu": int(gpu), "mem_mb": partial(limit, "mem_mb"), "runtime": partial(limit, "runtime")}
    return asked | {name: value for name, value in site.items() if value}


def limits(cost: Cost, attempt: int, slurm: Slurm) -> dict[str, int]:
    growth = 2 ** (attempt - 1)
    return {
        "mem_mb": round(1000 * min(cost.gigabytes * growth, slurm.max_memory_gb)),
        "runtime": round(min((10 + cost.seconds / 60) * growth, slurm.max_minutes)),
    }
