"""Which jobs start next on one machine with a GPU. The GPU's work goes first, and other jobs fill the idle cores."""

import heapq
import math
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple


class Room(NamedTuple):
    """What a machine has, or what a job takes."""

    gpus: float
    cores: float
    memory_mb: float

    def holds(self, other: "Room") -> bool:
        return all(wanted <= free for wanted, free in zip(other, self, strict=True))

    def less(self, others: Iterable["Room"]) -> "Room":
        return Room(*(own - sum(taken) for own, *taken in zip(self, *others, strict=True)))

    def at_most(self, other: "Room") -> "Room":
        return Room(*map(min, self, other))


@dataclass(frozen=True, eq=False)
class Turn:
    """A job, as far as its order is concerned."""

    need: Room
    priority: int = 0
    feeds_a_gpu: bool = False  # a GPU's job waits for it

    @property
    def is_urgent(self) -> bool:
        return self.feeds_a_gpu or self.need.gpus > 0


def choose(machine: Room, ready: Iterable[Turn], running: Collection[Turn], to_come: Iterable[Turn]) -> list[Turn]:
    """Those of the `ready` jobs that start now. `to_come` has at least the GPU's jobs that have not started.

    A job that needs more than the whole machine gets the whole machine.
    """
    chosen: list[Turn] = []

    def start_what_fits(turns: Iterable[Turn], free: Room) -> list[Turn]:
        """Returns the jobs that are left."""
        left = []
        for turn in turns:
            if free.cores > 0 and free.holds(need := turn.need.at_most(machine)):
                chosen.append(turn)
                free = free.less([need])
            else:
                left.append(turn)
        return left

    def room_beside(turns: Iterable[Turn]) -> Room:
        return machine.less(turn.need.at_most(machine) for turn in turns)

    ready = sorted(ready, key=lambda turn: -turn.priority)
    # Packing takes many cores. If small jobs could pass it, those cores would never be free at once.
    if start_what_fits([turn for turn in ready if turn.feeds_a_gpu and not turn.need.gpus], room_beside(running)):
        return chosen
    # Most of what a GPU's job asks for is a cache of the images, which those jobs share and can do without.
    beside = room_beside([*running, *chosen])._replace(memory_mb=math.inf)
    start_what_fits([turn for turn in ready if turn.need.gpus], beside)

    started = [*running, *chosen]
    free = room_beside(turn for turn in started if not turn.need.gpus)
    # While no urgent job runs or is ready, those to come wait for a job that has failed.
    if any(turn.is_urgent for turn in (*started, *ready)):
        free = free.less([_kept_for_gpus(machine, {turn for turn in (*started, *ready, *to_come) if turn.need.gpus})])
    start_what_fits([turn for turn in ready if not turn.is_urgent], free)
    return chosen


def _kept_for_gpus(machine: Room, turns: Collection[Turn]) -> Room:
    """Enough for each GPU to take its next job at once, whichever that is."""
    at_once, needs = int(min(machine.gpus, len(turns))), [turn.need.at_most(machine) for turn in turns]
    cores = sum(heapq.nlargest(at_once, (need.cores for need in needs)))
    return Room(0, cores, sum(heapq.nlargest(at_once, (need.memory_mb for need in needs))))


class Task(NamedTuple):
    turn: Turn
    seconds: float
    after: Collection[Hashable] = ()  # the names of the tasks that it waits for


def finishing_times(machine: Room, tasks: dict[Hashable, Task]) -> dict[Hashable, float]:
    """The second at which each task would end. Tasks that are not listed count as done."""
    names, ended = {task.turn: name for name, task in tasks.items()}, dict[Hashable, float]()
    unmet = {name: {each for each in task.after if each in tasks} for name, task in tasks.items()}
    waiting_for: dict[Hashable, list[Hashable]] = {name: [] for name in tasks}
    for name, others in unmet.items():
        for other in others:
            waiting_for[other].append(name)
    ready = dict.fromkeys(tasks[name].turn for name, others in unmet.items() if not others)
    to_come = {task.turn for task in tasks.values() if task.turn.need.gpus}
    now, order, running = 0.0, count(), list[tuple[float, int, Turn]]()
    while ready or running:
        for turn in choose(machine, ready, [turn for _, _, turn in running], to_come):
            del ready[turn]
            to_come.discard(turn)
            heapq.heappush(running, (now + tasks[names[turn]].seconds, next(order), turn))
        now, _, turn = heapq.heappop(running)
        ended[names[turn]] = now
        for name in waiting_for[names[turn]]:
            unmet[name].remove(names[turn])
            if not unmet[name]:
                ready[tasks[name].turn] = None
    return ended
