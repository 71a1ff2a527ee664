"""The doctor's checks of what computes. Each runs the code that jobs run."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from functools import partial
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
from divnorm.nn.architecture import LOWER_BOUNDS, DivisivePath
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.fused.choice import TOLERANCE, difference
from divnorm.results.plan import Run
from divnorm.spec.datasets import DataSpec
from divnorm.workflow.groups import groups_of, threads_of
from divnorm.workflow.node import Node


class ExaminedNode(Node):
    """With the checks that only the doctor makes."""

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
                dtype = getattr(torch, precision)
                advice = f"Set divisive_path to {'banded' if path == 'fused' else 'plain'}, which is slower."
                try:
                    gap = difference(partial(_through_the_layer, path), self._device, dtype)
                except RuntimeError as error:
                    raise UserError(f"{error}. {advice}") from error
                if not gap <= TOLERANCE[dtype]:
                    raise UserError(f"In {precision}, {path} differs from the plain equation by {gap:.0e}. {advice}")
                found.append(f"{path} in {precision} {gap:.0e}")
        return f"differences from the plain equation: {', '.join(found)}"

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


def _through_the_layer(path: DivisivePath, a: Tensor, values: Tensor, *, relu: bool) -> Tensor:
    parameters = dict(zip(LOWER_BOUNDS, values, strict=True))
    return torch.func.functional_call(DivisiveNorm(path=path), parameters, a.relu() if relu else a)
