"""The runs under results/recorded/ still open, and give the table that is recorded beside them."""

import shutil

import pandas as pd
from helpers import ROOT
from project import Project

RECORDED = ROOT / "results/recorded"


def test_the_recorded_runs_give_the_recorded_table(tmp_path):
    project = Project.fresh(tmp_path)
    shutil.copytree(RECORDED / "runs", project / "results/runs")
    # No images are here, so the train jobs can only find their runs finished.
    assert project.snakemake("table2", "--config", "study=laptop", study=None).jobs == {"train": 24, "table": 1}
    made = pd.read_csv(project / "results/laptop/tables/table2.csv")
    pd.testing.assert_frame_equal(made, pd.read_csv(RECORDED / "laptop/tables/table2.csv"))
