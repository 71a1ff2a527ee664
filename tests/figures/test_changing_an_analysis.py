"""The section of docs/extending.md of that name, with its own code and settings."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import ROOT
from matplotlib.text import Text

from divnorm.errors import UserError
from divnorm.workflow.inputs import selections_of

pytestmark = pytest.mark.xdist_group("bench")
SECTION = (ROOT / "docs/extending.md").read_text().partition("## Changing an analysis")[2].partition("\n## ")[0]
(MODULE,) = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
SHIFTED, WITH_HOYER = (
    {name: value for name, value in yaml.safe_load(text).items() if name != "extends"}
    for text in re.findall(r"```yaml\n(.*?)```", SECTION, re.DOTALL)
)
TINY = {"seeds": 1, "only_models": ["Batch", "DivisiveBatch"]}


@pytest.fixture
def figure_6(monkeypatch, tmp_path_factory):
    """Gives its numbers and all of its text."""
    folder, figures = tmp_path_factory.getbasetemp(), []
    (folder / "my_sparsity.py").write_text(MODULE)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("divnorm.figures.sheet.save_figure", lambda figure, *_: figures.append(figure))

    def figure_6(bench):
        numbers = pd.read_csv(bench.make("fig06").with_suffix(".csv")).set_index(["model", "operation"])["mean"]
        return numbers, " ".join(text.get_text() for text in figures[-1].findobj(Text))

    return figure_6


def test_the_setting_reaches_the_figure(bench_with, figure_6):
    assert "shifted by their minimum" in figure_6(bench_with(**TINY, **SHIFTED))[1]


def test_another_measure_is_drawn_under_its_own_name_and_no_claim_reads_it(bench_with, figure_6):
    bench = bench_with(**TINY, **WITH_HOYER)
    numbers, text = figure_6(bench)
    assert "Hoyer" in text and "gini" not in (text + bench.rules["fig06"].param("caption")).lower()
    checkpoint = bench.checkpoint(bench.runs("Batch")[0])
    units = np.concatenate([checkpoint.model.block1.conv(images).flatten(1) for images, _ in checkpoint.batches()])
    root = np.sqrt(units.shape[1])
    expected = (root - np.abs(units).sum(axis=1) / np.sqrt((units**2).sum(axis=1))) / (root - 1)
    assert numbers["Batch", "block1.conv"] == pytest.approx(expected.mean(), rel=1e-4)
    read = {name for selection in selections_of(bench.rules["claims"]).values() for name in selection.measurements}
    assert "gini" in read and "hoyer" not in read


def test_a_measure_that_does_not_go_by_operation_is_refused(bench_with, figure_6):
    with pytest.raises(UserError, match=r"needs the column 'operation'.*checkpoint\.operations"):
        figure_6(bench_with(**TINY, sparsity_measure="radial_power"))
