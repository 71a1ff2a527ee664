"""The epochs of the runs that share a feed. They take each batch in turn, and a lone run is a group of one."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import torch

from divnorm.data.loader import Batches
from divnorm.train import progress
from divnorm.train.member import Member
from divnorm.train.scoring import Score
from divnorm.train.stopping import Interrupted
from divnorm.train.trainer import Trainer


@dataclass
class Loop:
    members: Sequence[Member]
    stop: threading.Event
    save_every_seconds: float = math.inf  # for each member, so that saving takes the same share of the time
    workers: int = 0
    _saved_at: float = field(default_factory=time.monotonic)

    def run(self) -> None:
        """Until every member has ended. It starts where the earliest was saved, and the others join at their places."""
        while training := self._training():
            epoch, step = min(member.place for member in training)
            if step < training[0].trainer.feed.steps_per_epoch:
                self._steps(epoch, step)
                continue
            member = next(member for member in training if member.place == (epoch, step))
            with member.turn():
                member.end_epoch()
            if self.stop.is_set():
                self._save_if_due()

    def _training(self) -> list[Member]:
        return [member for member in self.members if member.is_training]

    def _steps(self, epoch: int, first_step: int) -> None:
        """The rest of the epoch, or as much of it as some member needs."""
        first, *others = self._training()
        label = f"{first.label}{f' and {len(others)} more' if others else ''}, epoch {epoch}"
        feed, timed_at = first.trainer.feed, time.monotonic()
        batches = feed(epoch, first_step, self.workers)
        with progress.bar(label, first_step, feed.steps_per_epoch) as advance, closing(batches):
            for step in range(first_step, feed.steps_per_epoch):
                if not (due := [member for member in self._training() if member.place == (epoch, step)]):
                    return
                try:
                    images, labels = next(batches)
                except torch.OutOfMemoryError:  # the batch needs room too
                    with self._training()[-1].turn():
                        raise
                    return
                for member in due:
                    with member.turn():
                        member.step(images, labels)
                # In equal shares, since a GPU's work on one run cannot be timed without waiting for it.
                before, timed_at = timed_at, time.monotonic()
                for member in due:
                    member.position.epoch_seconds += (timed_at - before) / len(due)
                advance()
                self._save_if_due()

    def _save_if_due(self) -> None:
        training, stopping = self._training(), self.stop.is_set()
        if stopping or time.monotonic() - self._saved_at >= self.save_every_seconds * len(training):
            for member in training:
                with member.turn():
                    member.save()
            self._saved_at = time.monotonic()
        if stopping and (saved := self._training()):
            places = (f"{each.label} saved at epoch {each.place[0]}, step {each.place[1]}." for each in saved)
            raise Interrupted(" ".join(places))


def train_alone(
    trainer: Trainer, validation: Batches, folder: Path, stop: threading.Event, workers: int = 0
) -> Score | None:
    """For checks and benchmarks: it writes no record. None if the run diverged."""
    member = Member(folder, "a trial", validation)
    member.begin(trainer)
    Loop([member], stop, workers=workers).run()
    if member.error:
        raise member.error
    return member.score
