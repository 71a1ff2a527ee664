"""The examples in the pages run, and their links lead somewhere."""

import re

import pandas as pd
import pytest
from helpers import ROOT

from divnorm.results.plan import Plan
from divnorm.spec.load import load_study

PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = [
        (page, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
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


def test_the_readmes_results_are_the_recorded_ones():
    claims = pd.read_csv(ROOT / "results/recorded/laptop/claims.csv")
    recorded = [
        f"{row.paper:+.2f} | {row.estimate:+.2f} ({row.low:.2f} to {row.high:.2f}) | {row.verdict} |"
        for row in claims.itertuples()
    ]
    shown = re.findall(r"\| ([+-]\d.*)", (ROOT / "README.md").read_text().replace("−", "-"))
    assert shown and set(shown) <= set(recorded)


@pytest.mark.parametrize("page", ["README.md", "results/recorded/laptop/README.md"])
def test_the_counts_of_verdicts_are_the_recorded_ones(page):
    counts = pd.read_csv(ROOT / "results/recorded/laptop/claims.csv").verdict.value_counts()
    sentence = "{} are reproduced, {} contradicted, {} inconclusive and {} not tested"
    numbers = counts[["reproduced", "contradicted", "inconclusive", "not tested"]]
    assert sentence.format(*numbers) in " ".join((ROOT / page).read_text().split())
