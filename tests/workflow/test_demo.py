"""The whole demo. It takes minutes, so `make test-demo` runs it and `make test` does not."""

import pandas as pd
import pytest
from project import Project


@pytest.mark.demo
def test_the_demo_makes_everything_once(tmp_path):
    project = Project.fresh(tmp_path)
    outcome = project.snakemake(study=None)
    assert (outcome.jobs["figure"], outcome.jobs["table"], outcome.jobs["download"]) == (31, 2, 0)

    runs = pd.read_csv(project / "results/demo/runs.csv").query("status != 'not_started'")
    assert len(runs) == 8 * 2 + 9 + 3 * 3
    assert runs.accuracy.min(skipna=False) > 3 * 100 / 8, runs.to_string()
    for path in [*project.folder.glob("results/demo/figures/*.csv"), *project.folder.glob("results/demo/tables/*.csv")]:
        numbers = pd.read_csv(path)
        assert len(numbers) > 1 and numbers.synthetic.all(), path
    assert all("SYNTHETIC" in path.read_text() for path in project.folder.glob("results/demo/tables/*.[mt][de]*"))

    assert "Nothing to be done" in project.snakemake(study=None).text
