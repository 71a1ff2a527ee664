"""Taking a run from any state to finished, together with the runs that share its batches."""

import logging
import shutil
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from divnorm import hardware
from divnorm.data.loader import Batches
from divnorm.data.node_copy import on_node
from divnorm.files import write_json
from divnorm.locks import locked
from divnorm.networks.probe import probe_of
from divnorm.networks.weights import probe, save_tensors
from divnorm.nn.architecture import DivisivePath
from divnorm.results.chance import twice_chance
from divnorm.results.layer_probe import LayerProbe
from divnorm.results.leftovers import discard_leftovers
from divnorm.results.plan import Run
from divnorm.results.record import (
    LOCK,
    MEASUREMENTS,
    STARTED,
    Start,
    check_fingerprint,
    check_layer_probe,
    check_not_orphaned,
    is_finished,
    read_start,
    weights_name,
)
from divnorm.train import progress
from divnorm.train.lesioned import store_lesioned
from divnorm.train.loop import Loop
from divnorm.train.member import Member
from divnorm.train.pretrained import store_pretrained
from divnorm.train.records import describe_start, finish, write_predictions
from divnorm.train.resume import has_saved_state
from divnorm.train.scoring import Score, augmented_results
from divnorm.train.stopping import Interrupted, stop_requests
from divnorm.train.trainer import Trainer


class Companion(NamedTuple):
    """A run that trains in another run's job. It must have that run's data, seed and batches."""

    run: Run
    layer_code: str | None = None
    log: logging.Handler | None = None


def train(
    run: Run,
    packed: Path,
    *,
    companions: Sequence[Companion] = (),
    device: str,
    threads: int,
    keep_epochs: Sequence[int] = (),
    save_every_seconds: float = 120,
    node_dir: str | None = None,
    layer_code: str | None = None,
    divisive_path: DivisivePath = "auto",
    cuda_graph: bool = True,
) -> None:
    """Train or resume `run`. Waits for any other process that is writing it, and leaves a finished one alone.

    A companion that is locked, or that fails, is left to its own job. Only an error of `run` is raised.
    """
    run.folder.mkdir(parents=True, exist_ok=True)
    with locked(run.folder / LOCK, "training this run"), stop_requests() as stop:
        if is_finished(run.folder):
            return
        start = _start_to_resume(run)
        where = hardware.set_up(device, _threads_of(start, threads))
        precision = hardware.choose_precision(start.precision if start else run.recipe.precision, where)
        hardware.use_precision(precision)
        if where.type == "cpu":
            hardware.keep_freed_memory()

        if run.recipe.network.pretrained:
            store_pretrained(run, packed, where, layer_code)
            return

        packed = on_node(packed, node_dir) if node_dir else packed
        resize = run.recipe.validation_resize
        data, validation = (Batches(packed, split, where, resize=resize) for split in ("train", "validation"))
        if run.parent:
            store_lesioned(run, packed, data, validation, precision, divisive_path, layer_code)
            return

        options = keep_epochs, save_every_seconds, divisive_path, cuda_graph
        job = _Job(run, packed, data, validation, threads, precision, stop, *options)
        job.train([Companion(run, layer_code), *(each for each in companions if not is_finished(each.run.folder))])


def _start_to_resume(run: Run) -> Start | None:
    """With nothing saved a run begins anew, and its record must not name the hardware or the code of a lost attempt."""
    check_not_orphaned(run.folder)
    return read_start(run.folder) if has_saved_state(run.folder) else None


def _threads_of(start: Start | None, wanted: int) -> int:
    """On a CPU, sums are split among threads, so their number shows in the weights."""
    return int(start.hardware["threads"]) if start and start.hardware["device"] == "cpu" else wanted


@dataclass
class _StoredMember(Member):
    start: Start | None = None
    lock: ExitStack = field(default_factory=ExitStack)

    def store_results(self) -> None:
        assert self.start
        position = self.position
        record = finish(
            self.folder,
            self.start,
            **(self._results(self.start, self.score) if self.score else {"status": "diverged"}),
            epochs_completed=position.epoch - 1,
            resumed_on=position.resumed_on,
            seconds=position.epoch_seconds + sum(row["seconds"] or 0 for row in position.history),
        )
        self.say(record.status.replace("_", " "))
        discard_leftovers(self.folder)

    def leave(self) -> None:
        super().leave()
        self.lock.close()

    def _results(self, start: Start, score: Score) -> dict[str, Any]:
        trainer = self.trainer
        save_tensors(self.folder / weights_name(), trainer.model.state_dict())
        write_predictions(self.folder, self.validation.packed.labels, score.predictions)
        results = {
            "status": "learned" if score.accuracy >= twice_chance(len(start.data.classes)) else "failed_to_learn",
            "validation_accuracy": score.accuracy,
            "training_accuracy": self.position.history[-1]["training_accuracy"],
            "likeness_to_initial_filters": trainer.likeness_to_initial_filters(),
        }
        if start.settings.network.imported:
            results["probe"] = probe(trainer.model, start.settings.data.dataset.side)
        return results | augmented_results(trainer.recipe, partial(trainer.score, self.validation))


@dataclass
class _Job:
    own: Run  # whose lock it holds
    packed: Path
    data: Batches
    validation: Batches
    threads: int  # that a new run would have
    precision: str
    stop: threading.Event
    keep_epochs: Sequence[int]
    save_every_seconds: float
    divisive_path: DivisivePath
    cuda_graph: bool
    probed: LayerProbe = field(default_factory=dict)  # the runs share their network and most of their layers

    def train(self, waiting: list[Companion]) -> None:
        """In one round, unless the GPU's memory is too small for all."""
        at_once, own_error = len(waiting), None
        while waiting:
            taken, waiting = waiting[:at_once], waiting[at_once:]
            members = self._round(taken)
            crowded = [each for each, member in zip(taken, members, strict=True) if member.is_crowded_out]
            waiting, at_once = crowded + waiting, max(1, len(taken) - len(crowded)) if crowded else at_once
            for each, member in zip(taken, members, strict=True):
                if each.run is self.own:
                    own_error = member.error
        if own_error:
            raise own_error

    def _round(self, runs: list[Companion]) -> list[_StoredMember]:
        members = [
            _StoredMember(run.folder, run.label, self.validation, self.keep_epochs, log, is_alone=len(runs) == 1)
            for run, _, log in runs
        ]
        device = self.data.device
        workers = self.threads - 1 if device.type == "cuda" else 0  # on a CPU the steps need the cores
        try:
            for each, member in zip(runs, members, strict=True):
                with member.turn(), suppress(Timeout):
                    self._begin(member, each.run, each.layer_code)
            Loop(members, self.stop, self.save_every_seconds, workers).run()
        except Exception as error:  # of the whole job, which reports it only in its own log
            for member in members:
                if member.is_training and member.log:
                    with member.turn():
                        progress.log.error(
                            "%s: %s", "Interrupted" if isinstance(error, Interrupted) else "Error", error
                        )
            raise
        finally:
            for member in members:
                member.leave()
        return members

    def _begin(self, member: _StoredMember, run: Run, layer_code: str | None) -> None:
        if run is not self.own:
            run.folder.mkdir(parents=True, exist_ok=True)
            member.lock.enter_context(FileLock(run.folder / LOCK, blocking=False))
        where = hardware.describe(self.data.device)
        if is_finished(run.folder) or not self._fits(start := _start_to_resume(run), run, where["threads"]):
            member.leave()
            return
        progress.log.info("%s: %s, %s", run.label, self.precision, where)
        if start:
            check_fingerprint(run.folder, start.data.fingerprint, self.packed, self.data.manifest.fingerprint)
        trainer = Trainer(
            run.recipe, run.seed, self.data, self.precision, self.divisive_path, cuda_graph=self.cuda_graph
        )
        today = probe_of(run.recipe.network, trainer.model, self.probed)
        layers = {"layer_code": layer_code, "layer_probe": today}
        member.start = start or describe_start(
            run, self.data, **layers, precision=self.precision, divisive_path=trainer.divisive_path
        )
        check_layer_probe(run.folder, member.start, today)
        shutil.rmtree(run.folder / MEASUREMENTS, ignore_errors=True)  # any there are belong to other weights
        write_json(run.folder / STARTED, member.start.model_dump(mode="json"))
        member.begin(trainer)

    def _fits(self, start: Start | None, run: Run, threads: int) -> bool:
        """Whether this process computes as the run's own job would. A resumed run keeps its threads and precision."""
        precision = hardware.choose_precision(start.precision if start else run.recipe.precision, self.data.device)
        return run is self.own or (precision, _threads_of(start, self.threads)) == (self.precision, threads)
