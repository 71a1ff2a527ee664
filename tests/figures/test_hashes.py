"""Each of our modules that a measurement or a figure really runs is in its hash, or is listed with a reason."""

import cProfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.execute import measure
from divnorm.workflow.code_hash import Code, closure, is_hashed
from divnorm.workflow.inputs import selections_of, tables_and_figures

pytestmark = pytest.mark.xdist_group("bench")
FOLDERS = ROOT / "src", ROOT / "tests"


@pytest.fixture
def bench(bench_with):
    """The fewest models and samples with which every figure and every kind of claim has something to show."""
    quick = {"manifolds": {"images": 3, "samples": 1, "dimensions": 40}, "mean_field": {"probes": 10, "rank": 0}}
    quick |= {"simulation": {"trials": 3}, "attacks": {"images": 4, "points": 2, "steps": 1}}
    return bench_with(
        name="hashes",  # its pictures are empty files, which no other test may find
        seeds=1,
        only_models=["NoNorm", "Batch", "DivisiveBatch", "DivisiveGroup"],
        sweep={"models": ["DivisiveBatch"], "lam": [10], "k": [10]},
        repeat_on_cifar=1,
        analyses=quick,
        measurements={"own": {"function": "own_parts:sizes"}},
    )


def module_at(path, folder):
    return ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")


@contextmanager
def modules_that_run():
    names = set()
    with cProfile.Profile(builtins=False, subcalls=False) as profile:
        yield names
    # A module's and a class's own body run on import, whoever is first to need them. Flag 1 marks a function.
    files = {Path(entry.code.co_filename) for entry in profile.getstats() if entry.code.co_flags & 1}
    names |= {module_at(file, folder) for file in files for folder in FOLDERS if file.is_relative_to(folder)}


def assert_covered(ran, code):
    assert code.function.partition(":")[0] in ran
    assert set(filter(is_hashed, ran)) - closure(code.function.partition(":")[0], *code.modules) == set(), code.function


def test_measurements(bench):
    (run,) = bench.runs("DivisiveBatch")
    bench.checkpoint(run)
    for name in bench.study.targets.measurements():
        wanted = bench.study.inputs.measurement(name, run)
        with modules_that_run() as ran:
            measure(wanted.code.function, Checkpoint(run.folder, bench.packed), wanted.settings)
        assert_covered(ran, wanted.code)
        if name == "gini":  # they decide its rows and its images, and it reaches them only through the checkpoint
            assert {"divnorm.tracing.operations", "divnorm.measure.network"} <= set(filter(is_hashed, ran))


def test_tables_figures_and_claims(bench, monkeypatch):
    def runs_of(name):
        return sum(len(bench.plan.select(each)) for each in selections_of(bench.rules[name]).values())

    monkeypatch.setattr(Figure, "savefig", lambda _figure, path, **_: Path(path).touch())
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)
    monkeypatch.setattr("divnorm.figures.sheet.fit_labels", lambda _figure: False)
    monkeypatch.setattr("divnorm.claims.evaluate.RESAMPLES", 3)
    names = [*tables_and_figures(bench.rules.values(), bench.plan.outputs), "compare_filters_cifar100", "claims"]
    names = [name if name in bench.with_data() else f"{name}_cifar100" for name in names if name != "table1"]
    by_code, all_that_ran = {bench.rules[name].param("code"): name for name in sorted(names, key=runs_of)}, set()
    assert len(by_code) > 20
    for code, name in by_code.items():
        bench.prepare(name)
        with modules_that_run() as ran:
            stem = bench.draw(name)
        assert_covered(ran, Code.parse(code))
        assert "not_drawn" not in stem.with_suffix(".csv").read_text()[:20], name
        all_that_ran |= ran
    of_claims = {f"divnorm.claims.{name}" for name in ("accuracy", "filters", "manifolds", "robustness", "sparsity")}
    assert of_claims <= all_that_ran
