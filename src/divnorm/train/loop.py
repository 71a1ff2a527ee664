"""The epochs of one run, from wherever it last saved."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from divnorm.data.loader import Batches
from divnorm.files import write_rows
from divnorm.networks import hardware
from divnorm.networks.weights import save_tensors
from divnorm.results.record import AUGMENTED, HISTORY, weights_name
from divnorm.train import progress
from divnorm.train.resume import Position, restore_state, save_state
from divnorm.train.stopping import Interrupted
from divnorm.train.trainer import Score, Trainer

# Looking at the loss makes the host wait for the device.
STEPS_BETWEEN_CHECKS = 50


@dataclass
class Loop:
    trainer: Trainer
    validation: Batches
    folder: Path
    label: str
    keep_epochs: Sequence[int]
    save_every_seconds: float
    stop: threading.Event
    workers: int = 0
    position: Position = field(default_factory=Position)
    _saved_at: float = field(default_factory=time.monotonic)
    _timed_at: float = 0.0

    def run(self) -> Score | None:
        """The last epoch's validation score, or None if the run diverged."""
        self._resume_or_begin()
        while True:
            score = self._epoch()
            if score is None or self.position.epoch > self.trainer.recipe.epochs:
                return score

    def _resume_or_begin(self) -> None:
        if position := restore_state(self.folder, self.trainer.state(), self._say):
            self.position = position
            path = {"divisive_path": self.trainer.divisive_path} if self.trainer.divisive_path else {}
            position.resumed_on.append(hardware.describe(self.trainer.device) | path)
            # Snakemake deletes a job's log each time that it starts the job.
            for row in position.history[1:]:
                progress.log.info("%s (before this start)", self._epoch_as_text(row))
            self._say(f"resuming at epoch {position.epoch}, step {position.step}")
        else:
            self._record(0, {})

    def _epoch(self) -> Score | None:
        trainer, epoch = self.trainer, self.position.epoch
        self._timed_at = time.monotonic()
        if not self._steps():
            return self._diverged()
        loss, accuracy = trainer.running_score()
        if trainer.recipe.training_accuracy == "after-epoch":
            accuracy = trainer.score(trainer.data).accuracy
        score = trainer.score(self.validation)
        if not math.isfinite(loss + score.loss):
            return self._diverged()
        results = {"training_loss": loss, "training_accuracy": accuracy}
        results |= {"validation_loss": score.loss, "validation_accuracy": score.accuracy}
        if trainer.scores_augmented:
            results[AUGMENTED] = trainer.score(self.validation, draw=0).accuracy
        self._add_time()
        seconds = self.position.epoch_seconds
        self._record(epoch, {"learning_rate": trainer.recipe.learning_rate_in(epoch), **results, "seconds": seconds})
        self._say(self._epoch_as_text(self.position.history[-1]))
        trainer.start_epoch()
        self.position.epoch, self.position.step, self.position.epoch_seconds = epoch + 1, 0, 0.0
        return score

    def _steps(self) -> bool:
        """The rest of this epoch's steps. False as soon as the loss is seen not to be finite."""
        trainer, position = self.trainer, self.position
        label = f"{self.label}, epoch {position.epoch}/{trainer.recipe.epochs}"
        feed = trainer.feed(position.epoch, position.step, self.workers)
        with progress.bar(label, position.step, trainer.steps_per_epoch) as advance, closing(feed):
            for images, labels in feed:
                trainer.step(position.epoch, position.step, images, labels)
                position.step += 1
                advance()
                if position.step % STEPS_BETWEEN_CHECKS == 0 and not math.isfinite(trainer.running_score()[0]):
                    return False
                self._save_if_due()
        return True

    def _save_if_due(self) -> None:
        stopping = self.stop.is_set()
        if stopping or time.monotonic() - self._saved_at >= self.save_every_seconds:
            self._add_time()
            save_state(self.folder, self.trainer.state(), self.position)
            self._saved_at = time.monotonic()
        if stopping:
            raise Interrupted(f"{self.label} saved at epoch {self.position.epoch}, step {self.position.step}.")

    def _record(self, epoch: int, results: dict[str, float]) -> None:
        columns = ["learning_rate", "training_loss", "training_accuracy", "validation_loss", "validation_accuracy"]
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
            f"training {row['training_accuracy']:.2f}%, validation {row['validation_accuracy']:.2f}%{augmented}, "
            f"{row['seconds']:.0f} s"
        )

    def _diverged(self) -> Score | None:
        self._add_time()
        self._say(f"diverged: the loss was not finite by step {self.position.step} of epoch {self.position.epoch}")
        return None

    def _add_time(self) -> None:
        now = time.monotonic()
        self.position.epoch_seconds += now - self._timed_at
        self._timed_at = now

    def _say(self, message: str) -> None:
        progress.say(self.label, message)
