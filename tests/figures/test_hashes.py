"""Each of our modules that a measurement or a figure really runs is in its hash, or is listed with a reason."""

import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.execute import measure
from divnorm.workflow.code_hash import Code, closure, is_hashed
from divnorm.workflow.inputs import tables_and_figures

pytestmark = pytest.mark.xdist_group("bench")


@contextmanager
def modules_that_run():
    names = set()

    def note(frame, _event, _argument):
        # A module's and a class's own body run on import, whoever is first to need them.
        if frame.f_code.co_flags & 1:  # CO_OPTIMIZED: a function
            names.add(frame.f_globals.get("__name__") or "")

    sys.settrace(note)
    try:
        yield names
    finally:
        sys.settrace(None)


def assert_covered(ran, code):
    assert code.function.partition(":")[0] in ran
    assert set(filter(is_hashed, ran)) - closure(code.function.partition(":")[0], *code.modules) == set(), code.function


def test_measurements(bench_with):
    quick = {"manifolds": {"images": 3, "samples": 1, "dimensions": 40}, "mean_field": {"probes": 10, "rank": 0}}
    quick |= {"simulation": {"trials": 3}, "attacks": {"images": 4, "points": 2, "steps": 1}}
    bench = bench_with(seeds=1, analyses=quick, measurements={"own": {"function": "own_parts:sizes"}})
    (run,) = bench.runs("DivisiveBatch")
    bench.checkpoint(run)
    for name in bench.study.targets.measurements():
        wanted = bench.study.inputs.measurement(name, run)
        with modules_that_run() as ran:
            measure(wanted.code.function, Checkpoint(run.folder, bench.packed), wanted.settings)
        assert_covered(ran, wanted.code)
        if name == "gini":  # they decide its rows and its images, and it reaches them only through the checkpoint
            assert {"divnorm.tracing.operations", "divnorm.measure.network"} <= set(filter(is_hashed, ran))


def test_tables_figures_and_claims(bench_with, monkeypatch):
    bench = bench_with(seeds=1)
    monkeypatch.setattr(Figure, "savefig", lambda _figure, path, **_: Path(path).touch())
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)
    names = [*tables_and_figures(bench.rules.values(), bench.plan.outputs), "compare_filters_cifar100", "claims"]
    by_code = {bench.rules[name].param("code"): name for name in names if name != "table1"}  # as table2
    assert len(by_code) > 20
    for code, name in by_code.items():
        name = bench.prepare(name)
        with modules_that_run() as ran:
            stem = bench.draw(name)
        assert_covered(ran, Code.parse(code))
        for empty in stem.parent.glob(f"{stem.name}.p[nd][gf]"):
            empty.unlink()
