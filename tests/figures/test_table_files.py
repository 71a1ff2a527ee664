import html
import re
import shutil
import subprocess

import pytest
from helpers import study
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from divnorm.claims.table import CLAIMS
from divnorm.report import claim_rows, deviations
from divnorm.report.accuracy_table import HEADERS
from divnorm.results.comparison import HEADER
from divnorm.results.notes import SYNTHETIC
from divnorm.results.table_files import write_table

CELLS = st.text("ab01. \\|*_<>&;[]`±", min_size=1, max_size=6).map(str.strip).filter(bool)
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX with booktabs")


@given(rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=3))
def test_markdown_shows_each_cell_as_it_was_given(rows, tmp_path_factory):
    stem = tmp_path_factory.getbasetemp() / "table"
    write_table(stem, "A title", rows, [])
    shown = MarkdownIt().enable("table").render(stem.with_suffix(".md").read_text())
    assert [html.unescape(cell) for cell in re.findall("<t[hd](?: [^>]*)?>(.*)</t[hd]>", shown)] == [
        cell for row in rows for cell in row
    ]


def typeset(folder, name):
    """The number of pages. Nothing may reach into the margins."""
    packages = re.search(r"\\usepackage\{.*\}", (folder / f"{name}.tex").read_text(encoding="ascii"))[0]
    article = rf"\documentclass{{article}}{packages}\begin{{document}}\input{{{name}}}\end{{document}}"
    (folder / "article.tex").write_text(article)
    done = subprocess.run(["pdflatex", "-halt-on-error", "article"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert re.findall("Overfull.*", done.stdout) == []
    return int(re.search(r"\((\d+) pages?", done.stdout)[1])


@needs_latex
@pytest.mark.parametrize(
    "rows",
    [
        [["Model", "Learned", *HEADERS.values()], ["DivisiveGroup", "30/30", *["54.88 ± 0.07"] * 5]],
        [HEADER, ["CIFAR-100", "DivisiveBatch", "SquareBatch", "3", "33.48", "35.81", "-2.33", "-6.32 to +1.65"]],
    ],
)
def test_a_table_fits_the_page_of_an_article(tmp_path, rows):
    write_table(tmp_path / "table", "Accuracy (%) by α, λ, Ω, |x| < ∞ & _#", rows, [])
    assert typeset(tmp_path, "table") == 1


@needs_latex
def test_the_claims_fit_the_pages_of_an_article(tmp_path):
    widest = {
        "outcome": "disagrees, on Imagenette, on one training, at width 0.125 after 12 epochs",
        "primary": "False",
    }
    widest |= dict.fromkeys(["beside_estimate", "beside_low", "beside_high"], "-0.000123")
    widest["beside"] = "simulated capacity"
    widest |= dict.fromkeys(["estimate", "low", "high"], "-0.000123") | {"interval_over": "samples", "n": "10000"}
    claims = [
        {**widest, "id": claim.id, "claim": claim.text, "about": [claim.measure], "paper": str(claim.paper or "")}
        for claim in CLAIMS
    ]
    claim_rows.write_latex(tmp_path / "claims.tex", claims, "my_study", [SYNTHETIC])
    assert typeset(tmp_path, "claims") > 1


@needs_latex
def test_the_deviations_fit_the_pages_of_an_article(tmp_path):
    deviations.write_latex(tmp_path / "deviations.tex", study("authors-code"), [])
    assert typeset(tmp_path, "deviations") > 1
