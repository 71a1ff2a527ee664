"""The whole demo, from a wheel. It takes minutes, so `make test-demo` runs it and `make test` does not."""

import pandas as pd
import pytest
from project import Project


@pytest.mark.demo
def test_the_demo_makes_everything_once(tmp_path):
    project = Project.installed(tmp_path)
    outcome = project.snakemake("--cores", "2", "all_figures", study=None)
    assert (outcome.jobs["figure"], outcome.jobs["table"], outcome.jobs["download"]) == (31, 2, 0)

    runs = pd.read_csv(project / "results/demo/runs.csv").query("status != 'not_started'")
    assert len(runs) == 8 + 9 + 4 * 3
    assert runs.accuracy.notna().all(), runs.to_string()
    # Whether Divisive learns from the sweep's other starts is a finding (claim S1), and no test of the workflow.
    must_learn = runs.query("not (sweep_only and model == 'Divisive')")
    assert must_learn.accuracy.min() > 3 * 100 / 8, runs.to_string()
    for path in [*project.folder.glob("results/demo/figures/*.csv"), *project.folder.glob("results/demo/tables/*.csv")]:
        numbers = pd.read_csv(path)
        assert len(numbers) > 1 and numbers.synthetic.all(), path
    assert all("SYNTHETIC" in path.read_text() for path in project.folder.glob("results/demo/tables/*.[mt][de]*"))

    claims = pd.read_csv(project / "results/demo/claims.csv").set_index("id")
    assert set(claims.verdict) == {"not tested"} and set(claims.scale) == {"SYNTHETIC data"}
    assert claims.index[claims.estimate.isna()].tolist() == ["S3e", "S3f"], claims[claims.estimate.isna()].to_string()
    report = (project / "results/demo/report.html").read_text()
    assert report.count("<img") == 31 and "SYNTHETIC DATA" in report

    assert "Nothing to be done" in project.snakemake(study=None).text
    project.edit(project.code / "divnorm/report/page.html", "Which claims hold", "What holds")
    assert project.snakemake("-n", study=None).jobs == {"page": 1}
    project.edit(project.code / "divnorm/analysis/sparsity.py", "    return index", "    return index / 2")
    assert project.snakemake("-n", study=None).jobs == {"gini": 8, "figure": 1, "judge": 1, "page": 1}
