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
from divnorm.results.comparison import AUGMENTED_HEADER, HEADER
from divnorm.results.notes import SYNTHETIC
from divnorm.results.table_files import write_long_table, write_table

CELLS = st.text("ab01. \\|*_<>&;[]`±", min_size=1, max_size=6).map(str.strip).filter(bool)
needs_latex = pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX, Poppler")


@given(rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=3))
def test_markdown_shows_each_cell_as_it_was_given(rows, tmp_path_factory):
    stem = tmp_path_factory.getbasetemp() / "table"
    write_table(stem, "A title", rows, [])
    shown = MarkdownIt().enable("table").render(stem.with_suffix(".md").read_text())
    assert [html.unescape(cell) for cell in re.findall("<t[hd](?: [^>]*)?>(.*)</t[hd]>", shown)] == [
        cell for row in rows for cell in row
    ]


def typeset(folder, name, options=""):
    """The number of pages. Nothing may reach into the margins."""
    packages = re.search(r"\\usepackage\{.*\}", (folder / f"{name}.tex").read_text(encoding="ascii"))[0]
    article = rf"\documentclass[{options}]{{article}}{packages}\begin{{document}}\input{{{name}}}\end{{document}}"
    (folder / "article.tex").write_text(article)
    done = subprocess.run(["pdflatex", "-halt-on-error", "article"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert re.findall("(?:Overfull|.*Float too large|Missing character).*", (folder / "article.log").read_text()) == []
    return int(re.search(r"\((\d+) pages?", done.stdout)[1])


def printed(folder):
    return subprocess.check_output(["pdftotext", "-layout", "article.pdf", "-"], cwd=folder, text=True)


@needs_latex
def test_the_table_of_accuracies_fits_one_page(tmp_path):
    rows = [["Model", "Learned", *HEADERS.values()], *[["DivisiveGroup", "30/30", *["54.88 ± 0.07"] * 5]] * 9]
    write_table(tmp_path / "table", "Accuracy (%) by α, λ, Ω, |x| < ∞ & _#", rows, ["Study опыт: 100%."])
    assert typeset(tmp_path, "table") == 1
    assert "Study opyt: 100%." in printed(tmp_path)


@needs_latex
@pytest.mark.parametrize("options", ["12pt", "twocolumn"])
def test_a_wide_and_long_table_keeps_every_row_and_note_on_its_pages(tmp_path, options):
    names = [f"{model} (learning_rate=0.003, clip_norm=null)" for model in ("DivisiveBatch", "Batch")]
    numbers = ["3", "33.48*", "35.81", "-2.33", "-16.32 to +11.65", "+0.37 (-0.52 to +1.26)"]
    rows = [[*HEADER, AUGMENTED_HEADER], *([f"set{number}.", *names, *numbers] for number in range(30))]
    notes = [f"* {' against '.join(names)} includes seed {number}, where it failed to learn." for number in range(60)]
    write_table(tmp_path / "table", "W" * 64, rows, [*notes, "Study " + "実験" * 32])
    assert typeset(tmp_path, "table", options) > 1
    text = printed(tmp_path)
    assert re.findall(r"set(\d+)\.", text) == [str(number) for number in range(30)]
    assert re.findall(r"seed\s+(\d+)", text) == [str(number) for number in range(60)]


@needs_latex
def test_every_letter_compiles(tmp_path):
    letters = [chr(code) for code in (*range(32, 0x530), *range(0x1E00, 0x2300), 0x5D0, 0x4E00, 0x1F600)]
    rows = [["A letter", " ".join(letters[at : at + 50])] for at in range(0, len(letters), 50)]
    write_long_table(tmp_path / "table.tex", "Żółć ð ę ΐ", {"Of": 0.2, "Letters": 0.8}, rows)
    assert typeset(tmp_path, "table", "twocolumn") > 1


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
    claim_rows.write_latex(tmp_path / "claims.tex", claims, "мой_опыт", [SYNTHETIC])
    assert typeset(tmp_path, "claims") > 1


@needs_latex
def test_the_deviations_fit_the_pages_of_an_article(tmp_path):
    deviations.write_latex(
        tmp_path / "deviations.tex", study("authors-code", name="δοκιμή", models={"W" * 64: ["batch"]}), []
    )
    assert typeset(tmp_path, "deviations", "twocolumn") > 1
