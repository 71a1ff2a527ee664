"""What a rule asks of any executor, and of Slurm in particular."""

import re
import shlex
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from divnorm.results.plan import Plan
from divnorm.spec.site import Slurm
from divnorm.workflow.costs import Cost
from divnorm.workflow.machine import is_on_cluster, uses_gpu
from divnorm.workflow.slurm_options import as_resources

WARNING_SECONDS = 120


def resources(plan: Plan, estimate: Callable[..., Cost], *, gpu: bool, warning: bool) -> dict[str, Any]:
    """`gpu`: the job can use one. `warning`: it saves its state when it is told that its time is nearly up."""
    study, slurm = plan.study, plan.study.slurm
    on_cluster = is_on_cluster()
    gpu = gpu and uses_gpu(study, on_cluster=on_cluster)

    @cache
    def cost(run: str | None, dataset: str | None) -> Cost:
        return estimate(study, plan.run_at(run) if run else plan.datasets[str(dataset)], gpu)

    def limit(name: str, wildcards: Any, attempt: int) -> int:
        return limits(cost(wildcards.get("run"), wildcards.get("dataset")), attempt, slurm)[name]

    def expected_seconds(wildcards: Any) -> int:
        return round(cost(wildcards.get("run"), wildcards.get("dataset")).expected)

    asked: dict[str, Any] = site_resources(slurm, gpu=gpu)
    asked |= {name: partial(limit, name) for name in ("mem_mb", "runtime")}
    asked["expected_seconds"] = expected_seconds  # for `divnorm plan`
    if on_cluster:  # our own submitting leaves `slurm_extra` to the user
        return asked | ({"warning_seconds": WARNING_SECONDS} if warning else {})
    # For a site's profile that uses Snakemake's Slurm plugin. That always adds --gpus, whose type must be --gres's.
    if in_gres := re.search(r"\bgpu\b(?::(?!\d+(?:,|$))([\w.-]+))?", str(asked.get("gres", ""))):
        asked["gpu_model"] = in_gres[1] or ""
    if "mem" in slurm.omit:
        asked["mem_mb"] = 0
    extra = f"{asked.pop('slurm_options', '')} {f'--signal=TERM@{WARNING_SECONDS}' if warning else ''}".strip()
    return asked | ({"slurm_extra": extra} if extra else {})


def site_resources(slurm: Slurm, *, gpu: bool) -> dict[str, Any]:
    """What is not set is left to `--default-resources`."""
    site = {
        "gpu_model": slurm.gpu_type if gpu else None,
        "slurm_account": slurm.account,
        "slurm_partition": slurm.gpu_partition if gpu else slurm.cpu_partition,
    }
    options = shlex.split((slurm.gpu_options if gpu else slurm.cpu_options) or "")
    return {"gpu": int(gpu)} | {name: value for name, value in site.items() if value} | as_resources(options)


def limits(cost: Cost, attempt: int, slurm: Slurm) -> dict[str, int]:
    growth = 2 ** (attempt - 1)
    return {
        "mem_mb": round(1000 * min(cost.gigabytes * growth, slurm.max_memory_gb)),
        "runtime": round(min((cost.spare_minutes + cost.seconds / 60) * growth, slurm.max_minutes)),
    }
