"""Whether a node can train. The job `check_node` and `divnorm doctor` share these checks."""

import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import torch

from divnorm import hardware
from divnorm.data.loader import Batches
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study
from divnorm.train.loop import train_alone
from divnorm.train.resume import restore_state
from divnorm.train.stopping import Interrupted
from divnorm.train.trainer import Trainer
from divnorm.workflow.groups import threads_of
from divnorm.workflow.machine import uses_gpu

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
