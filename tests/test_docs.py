"""The examples in the pages run, and their links lead somewhere."""

import re

import pandas as pd
import pytest
from helpers import ROOT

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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


# A plan is never edited, so it may name files that are gone.
@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("results/recorded/*/README.md"))], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r'(?:\]\(|src="|href=")([^)"#:]*)(?:#([^)"]+))?[)"]', page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


@pytest.mark.parametrize("study", ["laptop", "long", "batch-pairs"])
def test_no_recorded_study_at_quarter_width_has_a_verdict(study):
    claims = pd.read_csv(ROOT / "results/recorded" / study / "claims.csv")
    claims = claims.dropna(subset="estimate").query("outcome != 'number only'")
    assert set(claims.verdict) == {"not tested"} and claims.outcome.str.contains("at width 0.25").all()
