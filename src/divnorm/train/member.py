"""One of the runs that a job trains: where it stands, and what it does when its turn comes."""

import gc
import logging
import math
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from divnorm import hardware
from divnorm.data.loader import Batches
from divnorm.errors import UserError
from divnorm.files import write_rows
from divnorm.networks.weights import save_tensors
from divnorm.results.record import AUGMENTED, CLEAN, HISTORY, weights_name
from divnorm.train import progress
from divnorm.train.resume import Position, restore_state, save_state
from divnorm.train.scoring import Score
from divnorm.train.trainer import Trainer

# Looking at the loss makes the host wait for the device.
STEPS_BETWEEN_CHECKS = 50


@dataclass
class Member:
    folder: Path
    label: str
    validation: Batches
    keep_epochs: Sequence[int] = ()
    log: logging.Handler | None = None  # if it is not the job's own
    is_alone: bool = True
    position: Position = field(default_factory=Position)
    score: Score | None = None  # of the last epoch. A run that diverged has none.
    error: Exception | None = None
    _trainer: Trainer | None = None

    @property
    def is_training(self) -> bool:
        return self._trainer is not None

    @property
    def trainer(self) -> Trainer:
        assert self._trainer is not None
        return self._trainer

    @property
    def place(self) -> tuple[int, int]:
        """The epoch and the step that it takes next."""
        return self.position.epoch, self.position.step

    @property
    def is_crowded_out(self) -> bool:
        return isinstance(self.error, torch.OutOfMemoryError) and not self.is_alone

    @contextmanager
    def turn(self) -> Iterator[None]:
        """What is logged goes to this run's log. An error ends this run, and no other."""
        with progress.logging_to(self.log):
            try:
                yield
            except Exception as error:
                self._fail(error)
            if self.validation.device.type == "cuda" and not (self.is_training or self.is_alone):
                gc.collect()  # a trainer and its CUDA graphs refer to each other, and the others need their memory

    def begin(self, trainer: Trainer) -> None:
        """Or resume, if a state is saved."""
        self._trainer = trainer
        if position := restore_state(self.folder, trainer.state(), self.say):
            self.position = position
            path = {"divisive_path": trainer.divisive_path} if trainer.divisive_path else {}
            position.resumed_on.append(hardware.describe(trainer.device) | path)
            self.say(f"resuming at epoch {position.epoch}, step {position.step}")
        else:
            self._record(0, {})

    def step(self, images: Tensor, labels: Tensor) -> None:
        position = self.position
        is_ours = not self.trainer.recipe.network.imported  # a user's network may change its input in place
        self.trainer.step(position.epoch, position.step, images if is_ours else images.clone(), labels)
        position.step += 1
        if position.step % STEPS_BETWEEN_CHECKS == 0 and not math.isfinite(self.trainer.running_score()[0]):
            self._diverge()

    def end_epoch(self) -> None:
        trainer, position, began = self.trainer, self.position, time.monotonic()
        loss, accuracy = trainer.running_score()
        if trainer.recipe.training_accuracy == "after-epoch":
            accuracy = trainer.score(trainer.data).accuracy
        score = trainer.score(self.validation)
        if not math.isfinite(loss + score.loss):
            self._diverge()
            return
        results = {"training_loss": loss, "training_accuracy": accuracy}
        results |= {"validation_loss": score.loss, CLEAN: score.accuracy}
        if trainer.scores_augmented:
            results[AUGMENTED] = trainer.score(self.validation, draw=0).accuracy
        results["seconds"] = position.epoch_seconds + time.monotonic() - began
        self._record(position.epoch, {"learning_rate": trainer.recipe.learning_rate_in(position.epoch), **results})
        self.say(self._epoch_as_text(position.history[-1]))
        trainer.start_epoch()
        position.epoch, position.step, position.epoch_seconds = position.epoch + 1, 0, 0.0
        if position.epoch > trainer.recipe.epochs:
            self.score = score
            self._end()

    def save(self) -> None:
        save_state(self.folder, self.trainer.state(), self.position)

    def store_results(self) -> None:
        """Called once, when the run has ended or diverged."""

    def leave(self) -> None:
        self._trainer = None

    def say(self, message: str) -> None:
        progress.log.info(message)

    def _end(self) -> None:
        self.store_results()
        self.leave()

    def _diverge(self) -> None:
        self.say(f"diverged: the loss was not finite by step {self.position.step} of epoch {self.position.epoch}")
        self._end()

    def _fail(self, error: Exception) -> None:
        self.error = error
        if self.is_crowded_out:
            self.say("the GPU has no room for this run beside the others, so it trains after them")
        elif not self.is_alone:
            progress.log.error("Error: %s", error, exc_info=not isinstance(error, UserError | OSError))
        traceback.clear_frames(error.__traceback__)  # they hold its tensors
        self.leave()

    def _record(self, epoch: int, results: dict[str, float]) -> None:
        columns = ["learning_rate", "training_loss", "training_accuracy", "validation_loss", CLEAN]
        columns += [AUGMENTED, "seconds"] if self.trainer.scores_augmented else ["seconds"]
        row = {"epoch": epoch, **dict.fromkeys(columns), **results, **self.trainer.scalars()}
        self.position.history.append(row)
        write_rows(self.folder / HISTORY, self.position.history)
        if epoch in self.keep_epochs and epoch < self.trainer.recipe.epochs:
            save_tensors(self.folder / weights_name(epoch), self.trainer.model.state_dict())

    def _epoch_as_text(self, row: dict[str, Any]) -> str:
        augmented = f" ({row[AUGMENTED]:.2f}% augmented)" if AUGMENTED in row else ""
        return (
            f"epoch {row['epoch']}/{self.trainer.recipe.epochs}: loss {row['training_loss']:.3f}, "
            f"training {row['training_accuracy']:.2f}%, validation {row[CLEAN]:.2f}%{augmented}, "
            f"{row['seconds']:.0f} s"
        )
