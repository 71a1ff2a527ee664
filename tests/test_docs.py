"""The examples in the pages run, and their links lead somewhere."""

import csv
import re

import pandas as pd
import pytest
from helpers import ROOT

from divnorm.report.answer import answer
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "config/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    """The tutorial's steps build on each other, and have a test of their own."""
    found = [
        (page, code)
        for page in PAGES
        if page.stem != "tutorial"
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    return [pytest.param(code, id=f"{page.parent.name}/{page.stem}") for page, code in found]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code):
    names = {}
    exec(code, names)
    assert len(names) > 1


@pytest.mark.parametrize("text", blocks("yaml"))
def test_settings_examples_are_studies(text, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    assert Plan(load_study(ROOT / "config", [tmp_path / "mine.yaml"], with_local=False)).runs


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("results/recorded/*/*.md"))], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = page.read_text()
    links = re.findall(r"\]\(([^)#:]+)[)#]", text) + re.findall(r'(?:src|href)="([^"#:]+)["#]', text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_laptop_studys_page_has_the_answer_of_its_claims():
    with (ROOT / "results/recorded/laptop/claims.csv").open(encoding="utf-8") as file:
        sentences = answer(list(csv.DictReader(file)))
    assert " ".join(sentences) in " ".join((ROOT / "results/recorded/laptop/README.md").read_text().split())


@pytest.mark.parametrize("file", sorted(ROOT.glob("results/recorded/*/claims*.csv")), ids=lambda file: file.stem)
def test_no_recorded_study_at_quarter_width_has_a_verdict(file):
    claims = pd.read_csv(file).dropna(subset="estimate").query("outcome != 'number only'")
    assert set(claims.verdict) == {"not tested"} and claims.outcome.str.contains("at width 0.25").all()
