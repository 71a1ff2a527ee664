"""The doctor's checks of what computes. Each runs the code that jobs run."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from divnorm import hardware
from divnorm.cli.hours import from_timed_steps
from divnorm.data.loader import Batches
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.nn.architecture import DivisivePath
from divnorm.nn.divisive import DivisiveNorm
from divnorm.results.plan import Plan, Run
from divnorm.spec.datasets import DataSpec
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study
from divnorm.train.loop import train_alone
from divnorm.train.resume import restore_state
from divnorm.train.stopping import Interrupted
from divnorm.train.trainer import Trainer
from divnorm.workflow.groups import groups_of, threads_of
from divnorm.workflow.machine import uses_gpu

TOLERANCE = {"float32": 1e-4, "bfloat16": 2e-2}
SMALL = {
    "datasets": {"cifar100": "shapes32"},
    "network": {"width": 0.125},
    "packing": {"generated_per_class": 8},
    "training": {"epochs": 2, "batch_size": 8, "learning_rate": 0.001},
}


class Node:
    """`device` and `precision` must pass before the other checks."""

    _device: torch.device
    _precisions: list[str]
    _gave_up_graph = True  # until `save_and_resume` has trained with one

    def __init__(self, plan: Plan) -> None:
        self._plan, self._study = plan, plan.study

    def device(self) -> str:
        threads = threads_of(self._plan, next(iter(self._plan.runs.values())), uses_gpu(self._study))
        self._device = hardware.set_up(self._study.device, threads)
        return f"{hardware.describe(self._device)['name']}; {hardware.software(self._device)}"

    def precision(self) -> str:
        wanted = {run.recipe.precision for run in self._plan.runs.values()}
        self._precisions = sorted({hardware.choose_precision(each, self._device) for each in wanted})
        return ", ".join(self._precisions)

    def compiler(self) -> str:
        if self._device.type != "cuda" or self._study.divisive_path not in ("auto", "fused"):
            return "none is needed"
        return compiler_for_triton()

    def fast_paths(self) -> str:
        hardware.use_precision("float32")
        paths: list[DivisivePath] = (
            ["banded", "fused"] if self._study.divisive_path in ("auto", "fused") else ["banded"]
        )
        found = []
        for path in paths:
            for precision in sorted({"float32", *self._precisions}):
                advice = f"Set divisive_path to {'banded' if path == 'fused' else 'plain'}, which is slower."
                try:
                    gap = _difference(path, self._device, getattr(torch, precision))
                except RuntimeError as error:
                    raise UserError(f"{error}. {advice}") from error
                if not gap <= TOLERANCE[precision]:
                    raise UserError(f"In {precision}, {path} differs from the plain equation by {gap:.0e}. {advice}")
                found.append(f"{path} in {precision} {gap:.0e}")
        return f"differences from the plain equation: {', '.join(found)}"

    def save_and_resume(self) -> str:
        """A small run, on the file system of the results."""
        small, precision = recipe(Study.model_validate(SMALL), "DivisiveBatch", "cifar100"), self._precisions[0]
        hardware.use_precision(precision)
        with tempfile.TemporaryDirectory(prefix=".doctor", dir=self._study.results_dir) as name:
            folder, stop = Path(name), threading.Event()
            pack(small.data, None, folder / "packed")
            data, validation = (Batches(folder / "packed", split, self._device) for split in ("train", "validation"))
            path, graph = self._study.divisive_path, self._study.cuda_graph
            first, second = (Trainer(small, 0, data, precision, path, cuda_graph=graph) for _ in range(2))
            stop.set()
            with suppress(Interrupted):
                train_alone(first, validation, folder, stop)
            restore_state(folder, second.state(), print)
            if not all(map(torch.equal, first.state().values(), second.state().values())):
                raise UserError(
                    f"A checkpoint that was saved in {folder.parent} was different when it was read back. Set "
                    "results_dir to another file system."
                )
            if not train_alone(second, validation, folder, threading.Event()):
                raise UserError("A small run diverged. Try another node, or set training.precision to float32.")
        self._gave_up_graph = not second.cuda_graph
        return "a small run was stopped, resumed exactly from its checkpoint, and finished"

    def cuda_graph(self) -> str:
        """Training compares its graph with ordinary steps, and logs why if it gives the graph up."""
        if self._device.type != "cuda":
            return "none is used on a CPU"
        if not self._study.cuda_graph:
            return "it is turned off"
        if self._gave_up_graph:
            raise UserError(
                "The small run could not use a CUDA graph, for the reason above. The study can run, but more slowly. "
                "Try another driver or torch build."
            )
        return "its steps match ordinary ones"

    def hours(self, runs: list[Run]) -> str:
        if not runs[0].recipe.data.dataset.photos:
            return from_timed_steps(self._plan, runs)
        gpu = self._device.type == "cuda"
        threads, sharing = threads_of(self._plan, runs[0], gpu), len(groups_of(self._plan, gpu)[runs[0].id])
        loaded = self._photographs_per_second(runs[0], threads - 1 if gpu else 0)
        return (
            f"{from_timed_steps(self._plan, runs, sharing * loaded)}. The loader alone gives {loaded:,.0f} generated "
            f"photographs a second with `threads` at {threads}{f', for {sharing} runs at once' * (sharing > 1)}; "
            "if loading limits the speed, raise `threads`."
        )

    def _photographs_per_second(self, run: Run, workers: int) -> float:
        spec, rng = run.recipe.data, np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as name:
            for number in range(32):  # as large as ImageNet's usual one, and with about as much detail
                path = Path(name, "source", "train" if number > 1 else "val", "ab"[number % 2], f"{number}.jpg")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(rng.integers(0, 256, (48, 64, 3), np.uint8)).resize((500, 375)).save(path, quality=95)
            like = DataSpec(name="imagenet", short_side=spec.short_side, jpeg_quality=spec.jpeg_quality)
            pack(like, Path(name, "source"), Path(name, "packed"))
            data, at_once, size = (
                Batches(Path(name, "packed"), "train", self._device),
                workers or 1,
                run.recipe.batch_size,
            )
            draws = [(rng.integers(len(data), size=size), each) for each in rng.spawn(9 * at_once)]
            times = [time.perf_counter() for _ in data.augmented_stream(draws, run.recipe.augmentation, workers)]
        return size * (len(times) - at_once) / (times[-1] - times[at_once - 1])  # less each worker's first batch


def compiler_for_triton() -> str:
    """Triton builds its launcher with the compiler that it finds in this way."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    slower = "or set divisive_path to banded, which is slower."
    if not compiler or not shutil.which(compiler):
        raise UserError(f"Triton finds no C compiler. Load a gcc module or set CC before starting Snakemake, {slower}")
    command = [compiler, "-fsyntax-only", f"-I{sysconfig.get_path('include')}", "-xc", "-"]
    tried = subprocess.run(command, input="#include <Python.h>\n", capture_output=True, text=True)
    if tried.returncode:
        raise UserError(
            f"{compiler} cannot compile Python.h: {tried.stderr.partition(chr(10))[0]}. Use a Python with its headers "
            f"(python3-dev, or conda's), {slower}"
        )
    return f"{compiler}, with Python.h"


def _difference(path: DivisivePath, device: torch.device, dtype: torch.dtype) -> float:
    """The largest relative one from float64 on the CPU, over the output and the gradients."""
    a, upstream = (3 * torch.rand(2, 4, 96, 9, 9, generator=torch.Generator().manual_seed(0))).to(dtype)

    def results(layer: DivisiveNorm, a: Tensor) -> list[Tensor]:
        a = a.to(layer.k.device, memory_format=torch.channels_last).requires_grad_()
        b = layer(a)
        gradients = torch.autograd.grad(b, [a, *layer.parameters()], upstream.to(b))
        return [each.detach().cpu().double() for each in (b, *gradients)]

    plain = results(DivisiveNorm(2.0, 0.7, 1.2, 2.0, path="plain").double(), a.double())
    fast = results(DivisiveNorm(2.0, 0.7, 1.2, 2.0, path=path).to(device), a)
    gaps = [(ours - wanted).abs().max() / wanted.abs().max() for ours, wanted in zip(fast, plain, strict=True)]
    return torch.stack(gaps).max().item()
