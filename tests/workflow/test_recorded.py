"""The runs under results/recorded/ still open, and give the table that is recorded beside them."""

import shutil

import pandas as pd
from helpers import ROOT
from project import Project

RECORDED = ROOT / "results/recorded"


def test_the_recorded_runs_give_the_recorded_table(tmp_path):
    project = Project.fresh(tmp_path)
    shutil.copytree(RECORDED / "runs", project / "results/runs")
    assert project.snakemake("table2", "--config", "study=laptop", "partial=true", study=None).jobs == {"table": 1}
    made = pd.read_csv(project / "results/laptop/partial/tables/table2.csv")
    pd.testing.assert_frame_equal(made, pd.read_csv(RECORDED / "laptop/tables/table2.csv"))
