"""The whole demo, from a wheel. It takes minutes, so `make test-demo` runs it and `make test` does not."""

import pandas as pd
import pytest
from project import Project

DEMO = "--config", "study=demo"


@pytest.mark.demo
def test_the_demo_makes_everything_once(tmp_path):
    project = Project.installed(tmp_path)
    outcome = project.snakemake("--cores", "2", "all_figures", *DEMO, study=None)
    assert (outcome.jobs["figure"], outcome.jobs["table"], outcome.jobs["download"]) == (31, 2, 0)

    runs = pd.read_csv(project / "results/demo/runs.csv").query("status != 'not_started'")
    assert len(runs) == 8 + 9 + 3
    assert (runs.accuracy > 3 * 100 / 8).all(), runs.to_string()
    for path in [*project.folder.glob("results/demo/figures/*.csv"), *project.folder.glob("results/demo/tables/*.csv")]:
        numbers = pd.read_csv(path)
        assert len(numbers) > 1 and numbers.synthetic.all(), path
    assert all("SYNTHETIC" in path.read_text() for path in project.folder.glob("results/demo/tables/*.[mt][de]*"))

    claims = pd.read_csv(project / "results/demo/claims.csv").set_index("id")
    assert set(claims.verdict) == {"not tested"}
    claims = claims[~claims.index.str.endswith("-cifar")]  # the demo does not repeat them
    assert set(claims.scale) == {"SYNTHETIC data"}
    beyond_the_demo = ["S1", "S2d", "S3e", "S3f"]  # they need Divisive in the sweep, two values of k, or 40 epochs
    claims = claims[~claims.index.str.startswith("R")]  # they need three strengths at which all are above chance
    assert claims.index[claims.estimate.isna()].tolist() == beyond_the_demo
    report = (project / "results/demo/report.html").read_text()
    assert report.count("<img") == 37 and "SYNTHETIC DATA" in report

    assert "Nothing to be done" in project.snakemake(*DEMO, study=None).text
    project.edit(project.code / "divnorm/report/page.html", "Which claims hold", "What holds")
    assert project.snakemake("-n", *DEMO, study=None).jobs == {"report": 1}
    project.edit(project.code / "divnorm/analysis/sparsity.py", "    return index", "    return index / 2")
    assert project.snakemake("-n", *DEMO, study=None).jobs == {"gini": 8, "figure": 1, "claims": 1, "report": 1}
