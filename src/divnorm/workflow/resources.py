"""What each job asks of the cluster, or of this machine's GPUs.

The times are generous guesses from the work to be done. Training that outlasts its limit resumes, and any other
job that fails asks for twice the time and memory.
"""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from divnorm.data.manifest import read_manifest
from divnorm.measure.catalog import Kind
from divnorm.train.record import is_finished
from divnorm.train.run import Run
from divnorm.workflow.costs import dataset_size, network_size
from divnorm.workflow.plan import Plan

LOCAL_GPU = "local_gpu"
WARNING_SECONDS = 120
_ON_CLUSTER = "DIVNORM_ON_CLUSTER"
_NAMES = ("mem_mb", "runtime", "gpu", "gpu_model", "slurm_account", "slurm_partition", "slurm_extra", LOCAL_GPU)
# Slow enough for an old GPU and an old core.
GPU_FLOPS, CORE_FLOPS, PHOTOS_PER_CORE_SECOND = 5e12, 2e10, 300


class Need(NamedTuple):
    gigabytes: float
    seconds: float
    gpu: bool = False
    warning: bool = False


def is_on_cluster(workflow: Any) -> bool:
    """Whether the Slurm profile is in use. Jobs, which are not given the profile, inherit the answer."""
    if workflow.is_main_process:
        os.environ[_ON_CLUSTER] = (
            "yes" if "divnorm_on_cluster" in workflow.resource_settings.overwrite_resource_scopes else ""
        )
    return bool(os.environ.get(_ON_CLUSTER))


def local_gpus() -> int:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return len([name for name in visible.split(",") if name.strip() not in ("", "-1")])
    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True, timeout=30).stdout
        return sum(line.startswith("GPU ") for line in listing.splitlines())
    return 0


@dataclass(frozen=True)
class Resources:
    """Each method gives the `resources` of one rule."""

    plan: Plan
    on_cluster: bool

    def pack(self) -> dict[str, Callable[..., Any]]:
        return self._rule(lambda wildcards: self._packing(wildcards.dataset))

    def train(self) -> dict[str, Callable[..., Any]]:
        return self._rule(lambda wildcards: self._training(self.plan.runs[wildcards.run]))

    def measure(self, name: str, kind: Kind) -> dict[str, Callable[..., Any]]:
        return self._rule(lambda wildcards: self._measuring(name, kind, self.plan.runs[wildcards.run]))

    def _rule(self, need: Callable[[Any], Need]) -> dict[str, Callable[..., Any]]:
        def resource(name: str, wildcards: Any, attempt: int) -> Any:
            return self.request(need(wildcards), attempt)[name]

        return {name: partial(resource, name) for name in (_NAMES if self.on_cluster else [LOCAL_GPU])}

    def request(self, need: Need, attempt: int) -> dict[str, Any]:
        slurm, growth = self.plan.study.slurm, 2 ** (attempt - 1)
        return {
            "mem_mb": round(1000 * min(need.gigabytes * growth, slurm.max_memory_gb)),
            "runtime": round(min((10 + need.seconds / 60) * growth, slurm.max_minutes)),
            "gpu": 1 if need.gpu else None,
            "gpu_model": slurm.gpu_type if need.gpu else None,
            "slurm_account": slurm.account,
            "slurm_partition": slurm.gpu_partition if need.gpu else slurm.cpu_partition,
            "slurm_extra": f"--signal=TERM@{WARNING_SECONDS}" if need.warning else None,
            LOCAL_GPU: 1 if need.gpu and not self.on_cluster else None,
        }

    @property
    def _uses_gpus(self) -> bool:
        study = self.plan.study
        named = bool(study.slurm.gpu_partition or study.slurm.gpu_type)
        return study.device == "cuda" or (study.device == "auto" and (named or not self.on_cluster))

    def _flops(self, gpu: bool) -> float:
        return GPU_FLOPS if gpu else CORE_FLOPS * self.plan.study.threads

    def _packing(self, dataset: str) -> Need:
        if read_manifest(self.plan.packed(dataset)):
            return Need(1, 0)
        threads = self.plan.study.threads
        return Need(2 + 0.5 * threads, sum(dataset_size(self.plan.datasets[dataset])[1:]) * 0.05 / threads)

    def _training(self, run: Run) -> Need:
        if is_finished(run.folder):
            return Need(1, 0)
        recipe, size, gpu, threads = run.recipe, network_size(run.recipe), self._uses_gpus, self.plan.study.threads
        seconds = 3 * size.flops / self._flops(gpu)
        # Weights, gradients, momentum and the copies made while saving; activations, unless they are on a GPU.
        gigabytes = 4 + (24 * size.weights + (0 if gpu else 64 * size.units * recipe.batch_size)) / 1e9
        if recipe.network.layout == "imagenet":
            seconds = max(seconds, 1 / (PHOTOS_PER_CORE_SECOND * threads))
            gigabytes += threads * recipe.batch_size / 128
        return Need(gigabytes, seconds * recipe.epochs * dataset_size(recipe.data)[1], gpu, warning=True)

    def _measuring(self, name: str, kind: Kind, run: Run) -> Need:
        analyses, size, gpu = self.plan.study.analyses, network_size(run.recipe), kind.uses_gpu and self._uses_gpus
        classes, _, images = dataset_size(run.recipe.data)
        if name == "attacks":
            attacks = analyses.attacks
            passes = 3 * (attacks.steps or 50) * attacks.points * len(attacks.norms) * min(images, attacks.images)
            return Need(6, 3 * passes * size.flops / self._flops(gpu), gpu)
        if "manifolds" in kind.sections:
            manifolds = analyses.manifolds
            points = min(classes, manifolds.classes) * manifolds.images
            flops = points * (20 * size.flops + 2 * 4 * size.units * manifolds.dimensions)
            if "simulation" in kind.sections:
                flops += 7 * 12 * analyses.simulation.trials * 4 * points**3
            return Need(min(10, 4 + points * size.units / 4e8), manifolds.samples * flops / self._flops(False))
        # Sorting for the Gini index uses one core.
        return Need(4, images * (size.flops / self._flops(False) + size.units * 2e-7))
