"""tools/recorded.py records a study so that `open_study` reads it in place."""

import runpy
import shutil

import pandas as pd
import pytest
from helpers import ROOT

import divnorm
from divnorm.errors import UserError

RECORDED = ROOT / "results/recorded"


@pytest.mark.parametrize("folder", sorted(file.parent for file in RECORDED.glob("*/claims.csv")), ids=lambda f: f.name)
def test_a_recorded_study_opens_with_all_that_its_runs_hold(folder):
    study = divnorm.open_study(folder)
    finished = study.runs.dropna(subset="accuracy").set_index("run")
    assert study.history.groupby("run").validation_accuracy.last().to_dict() == pytest.approx(dict(finished.accuracy))
    assert "A1b" in set(study.claims.id)
    files = [file for run in study.learned for file in (study.folder_of(run) / "measurements").glob("*")]
    assert {file.suffix for file in files} == {".csv", ".json"}
    for name in {file.name.rpartition("-")[0] for file in files}:
        study.measurement(name)
    assert "older_code" not in study.measurement("gini")


def test_a_study_is_recorded_without_its_weights_and_never_over_another_training(finished, monkeypatch, tmp_path):
    monkeypatch.chdir(finished.folder)
    monkeypatch.setenv("PYTHONPATH", str(finished.code))
    source = shutil.move(finished / "results", tmp_path / "trained")
    (folder := finished / "results/recorded/small").mkdir(parents=True)
    (folder / "small.yaml").write_text("extends: ../../../tiny.yaml")
    record = runpy.run_path(str(ROOT / "tools/recorded.py"))["record"]
    record("small", source, ["tables/table2.csv"])

    opened, original = divnorm.open_study(folder), divnorm.open_study(source / "tiny")
    pd.testing.assert_frame_equal(opened.measurement("correlation"), original.measurement("correlation"))
    assert pd.read_csv(folder / "tables/table2.csv").partial.all() and len(opened.claims)
    assert not list(folder.parent.rglob("*.safetensors"))

    next(source.glob("runs/*/*/*/run.json")).write_text("{}")
    with pytest.raises(UserError, match="another training"):
        record("small", source)
