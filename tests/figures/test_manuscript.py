"""Figures on their way into a paper. test_figures.py draws the numbered figures at the width of one column too."""

import shutil
import subprocess

import matplotlib as mpl
import pandas as pd
import pytest
from helpers import ROOT
from legible import faults_of

from divnorm.figures.sheet import Sheet
from divnorm.results.latex import as_latex
from divnorm.spec.families import Selection

pytestmark = pytest.mark.xdist_group("bench")
PAIR = {"seeds": 2, "only_models": ["Batch", "DivisiveBatch"]}


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr("divnorm.figures.sheet.save_figure", lambda figure, *_: drawn.append(figure))
    return drawn


@pytest.mark.parametrize("target", ["effect", "effect_curve", "comparison", "compare_gini_cifar100", "fig06", "fig31"])
def test_long_names_fit_one_column(target, bench_with, figures):
    long = "A_model_of_my_own_with_a_long_name.v2"
    settings = {"models": {long: ["instance"]}, "exceptions": {}, "only_models": ["Batch", "DivisiveBatch", long]}
    bench_with(**PAIR | settings, compare=[[long, "Batch"]], style={"width": 3.25}).make(target)
    assert figures[0].get_figwidth() == 3.25 and faults_of(figures[0]) == []


def test_figure_6_names_its_dots_and_no_mark_hides_another(bench_with, figures):
    numbers = pd.read_csv(bench_with(seeds=1).make("fig06").with_suffix(".csv"))
    *panels, last = figures[0].axes
    names = [label.get_text() for label in last.get_xticklabels()]
    dots = {names[int(x)]: y for dot in last.containers for x, y in dot[0].get_xydata()}
    assert dots == pytest.approx(numbers.groupby("model")["mean"].last().to_dict())
    for axes in panels:
        marks = [line for line in axes.lines if line.get_marker() in ("^", "s")]
        points = sorted(
            72 / axes.figure.dpi * x for line in marks for x, _ in axes.transData.transform(line.get_xydata())
        )
        assert len(points) >= 10 and pd.Series(points).diff().min() >= marks[0].get_markersize()


def test_latex_has_every_sign_that_the_figures_use():
    for path in (ROOT / "src/divnorm/figures").glob("*.py"):
        assert "U+" not in as_latex(path.read_text(encoding="utf-8")), path


@pytest.mark.skipif(not all(map(shutil.which, ["latex", "dvipng", "pdftotext"])), reason="needs LaTeX and Poppler")
def test_latex_prints_each_text_as_it_was_given(bench_with, monkeypatch, tmp_path):
    bench = bench_with(**PAIR)
    bench.make("table2")
    results = bench.results("table2", Selection("cifar100"))
    monkeypatch.setitem(mpl.rcParamsOrig, "text.usetex", True)  # as from a matplotlibrc
    with mpl.rc_context():
        sheet = Sheet(results, "Опыт", height=2)
        axes = sheet.panels(1, 1)[0, 0]
        axes.plot([0], [0], label="R&D #1")
        axes.set_xticks([0], ["5% & α"])
        axes.set(yticks=[], xlabel=r"Accuracy (\%) at $x^2$", ylabel="Share (%) of a_b")
        sheet.legend()
        sheet.save_picture(tmp_path / "figure", [], ["9% for $1"])
    assert b"CMSS" in (tmp_path / "figure.pdf").read_bytes()  # LaTeX's font
    printed = subprocess.check_output(["pdftotext", tmp_path / "figure.pdf", "-"], text=True)
    expected = "Opyt", "R&D #1", "5% & α", "Accuracy (%) at x", "Share (%) of a", "9% for $1"
    assert [text for text in expected if text not in printed] == []
