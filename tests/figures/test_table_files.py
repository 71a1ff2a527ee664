import re
import shutil
import subprocess

import pytest
from helpers import ROOT
from matplotlib.mathtext import get_unicode_index

from divnorm.results.comparison import HEADER
from divnorm.results.table_files import read_table, write_table


def test_greek_letters_reach_latex_as_their_commands(tmp_path):
    letters = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    rows = [["Model", "Difference"], ["λ10", "−1"]]
    write_table(tmp_path / "table", letters, rows, [])
    latex = (tmp_path / "table.tex").read_text(encoding="ascii")
    commands = re.findall(r"\$(\\\w+)\$", latex)
    assert "".join(chr(get_unicode_index(command)) for command in commands) == letters + "λ"
    assert read_table(tmp_path / "table") == (rows, [])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX with booktabs")
@pytest.mark.parametrize("table", ["table1", "table2", "comparison"])
def test_a_table_fits_the_page_of_an_article(tmp_path, table):
    if table == "comparison":
        rows = [HEADER, ["CIFAR-100", "DivisiveBatch", "SquareBatch", "3", "33.48", "35.81", "-2.33", "-6.32 to +1.65"]]
    else:
        rows, _ = read_table(ROOT / "results/recorded/laptop/tables" / table)
    write_table(tmp_path / table, "Accuracy (%)", rows, [])
    article = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}\input{{{table}}}\end{{document}}"
    (tmp_path / "article.tex").write_text(article)
    typeset = subprocess.run(["pdflatex", "-halt-on-error", "article"], cwd=tmp_path, capture_output=True, text=True)
    assert typeset.returncode == 0, typeset.stdout
    assert re.findall("Overfull.*", typeset.stdout) == []
