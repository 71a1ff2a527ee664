"""Snakemake's graph of jobs, folded until it fits a screen: for `divnorm graph`, and for a large `--dag`."""

import os
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, TypeVar

from divnorm.workflow.internals import EVERY_JOB, DrawnJob, read_graph

MOST_JOBS = 100  # that `--dag` draws one by one
MOST_BOXES = 40  # with more, the models are folded too
DONE, NOT_DONE = "#b7dfb9", "white"
Node = TypeVar("Node")


class Box(NamedTuple):
    rule: str
    dataset: str = ""
    model: str = ""


def readable(dot: str) -> str:
    """What `--dag` prints."""
    jobs, edges = read_graph(dot)
    if len(jobs) <= MOST_JOBS or os.environ.get(EVERY_JOB, "0") not in ("", "0"):
        return dot
    print(
        f"The graph's {len(jobs):,} jobs are folded to fit a screen. To draw every job, put {EVERY_JOB}=1 before "
        "the command.",
        file=sys.stderr,
    )
    return folded(jobs, edges)


def folded(jobs: dict[str, DrawnJob], edges: list[tuple[str, str]]) -> str:
    """In Graphviz's language."""
    boxes = _boxes(jobs, _inputs(edges))
    if len(set(boxes.values())) > MOST_BOXES:
        boxes = {number: box._replace(model="") for number, box in boxes.items()}
    boxes = _with_like_outputs_together(boxes, edges)
    done = defaultdict(list)
    for number, box in boxes.items():
        done[box].append(jobs[number].is_done)
    places = {box: place for place, box in enumerate(sorted(done))}
    arrows = _without_short_cuts({(places[boxes[source]], places[boxes[user]]) for source, user in edges})
    lines = [
        "digraph jobs {",
        'graph [rankdir=LR, size="16,9", nodesep=0.08, ranksep=0.4];',
        "node [shape=box, fontname=sans, fontsize=10, height=0.3, color=grey40];",
        "edge [color=grey60, arrowsize=0.6];",
        *(f"{place} [{_look(box, done[box])}];" for box, place in places.items()),
        *(f"{source} -> {user};" for source, user in sorted(arrows)),
    ]
    return "\n    ".join(lines) + "\n}"


def _boxes(jobs: dict[str, DrawnJob], inputs: dict[str, set[str]]) -> dict[str, Box]:
    """Snakemake names a run or a data set only at the first job that has it."""
    rules = Counter(job.rule for job in jobs.values())

    @cache
    def wildcard(number: str, name: str) -> str:
        job = jobs[number]
        is_one_of_many = bool(job.wildcards) or rules[job.rule] > 1 or job.rule in ("pack", "train")
        handed_on = {wildcard(each, name) for each in inputs[number]} - {""} if is_one_of_many else set()
        return job.wildcards.get(name) or (handed_on.pop() if len(handed_on) == 1 else "")

    def box(number: str) -> Box:
        if (run := wildcard(number, "run")).count("/") == 2:  # a user's own wildcard may have the same name
            dataset, folder, _ = run.split("/")
            return Box(jobs[number].rule, dataset, folder.rpartition("-")[0])
        return Box(jobs[number].rule, wildcard(number, "dataset"))

    return {number: box(number) for number in jobs}


def _with_like_outputs_together(boxes: dict[str, Box], edges: list[tuple[str, str]]) -> dict[str, Box]:
    """Figures and tables that are made from the same boxes share one."""
    inputs, alike = _inputs((boxes[source], boxes[user]) for source, user in edges), defaultdict(list)
    for box in sorted(set(boxes.values())):
        if not box.dataset and inputs[box]:
            alike[frozenset(inputs[box])].append(box)
    shared = {box: Box(", ".join(each.rule for each in group)) for group in alike.values() for box in group}
    return {number: shared.get(box, box) for number, box in boxes.items()}


def _without_short_cuts(edges: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """An arrow is left out if a longer way leads to the same box."""
    import networkx  # here, since every start of Snakemake imports this module

    graph = networkx.DiGraph(edge for edge in edges if edge[0] != edge[1])
    # A user's rules can fold into a circle, in which no arrow is the short cut.
    return set((networkx.transitive_reduction(graph) if networkx.is_directed_acyclic_graph(graph) else graph).edges)


def _inputs(edges: Iterable[tuple[Node, Node]]) -> dict[Node, set[Node]]:
    inputs = defaultdict(set)
    for source, user in edges:
        inputs[user].add(source)
    return inputs


def _look(box: Box, done: list[bool]) -> str:
    """It is filled as far as it is done."""
    title = " ".join(filter(None, [box.rule, box.model, box.dataset and f"on {box.dataset}"]))
    count = f"{sum(done)} of {len(done)} done" if len(done) > 1 else "done" if done[0] else "to do"
    label, share = "\\n".join(textwrap.wrap(f"{title}: {count}", 60)), sum(done) / len(done)
    if 0 < share < 1:
        return f'label="{label}", style=striped, fillcolor="{DONE};{share:.3f}:{NOT_DONE}"'
    return f'label="{label}", style=filled, fillcolor="{DONE if share else NOT_DONE}"'
