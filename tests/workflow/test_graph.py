"""The graph that `--dag` prints."""

import re

import pytest

from divnorm.workflow.graph import folded, readable
from divnorm.workflow.internals import EVERY_JOB, DrawnJob


def dag_of(jobs):
    boxes = [f'\t{n}[label = "mine\\nrun: {n}", color = "0 0.6 0.85", style="rounded"];' for n in range(jobs)]
    return "\n".join(["digraph snakemake_dag {", *boxes, "}"])


def test_only_a_large_graph_is_folded_and_one_line_says_how_to_get_every_job(capsys, monkeypatch):
    assert readable(dag_of(100)) == dag_of(100) and not capsys.readouterr().err
    assert re.findall('label="(.*?)"', readable(dag_of(101))) == ["mine: 0 of 101 done"]
    (line,) = capsys.readouterr().err.splitlines()
    monkeypatch.setenv(*re.search(r"(\w+)=(\w+)", line).groups())
    assert EVERY_JOB in line and readable(dag_of(101)) == dag_of(101)


@pytest.mark.parametrize(
    ("rules", "edges", "arrows"),
    [("abc", ["01", "12", "02"], ["0 -> 1", "1 -> 2"]), ("aba", ["01", "12"], ["0 -> 1", "1 -> 0"])],
    ids=["a short cut", "a circle"],
)
def test_an_arrow_is_left_out_only_if_a_longer_way_leads_to_the_same_box(rules, edges, arrows):
    jobs = {str(number): DrawnJob(rule, {}, False) for number, rule in enumerate(rules)}
    assert re.findall(r"\d -> \d", folded(jobs, list(map(tuple, edges)))) == arrows
