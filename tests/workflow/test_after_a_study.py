"""`open_study` and `divnorm compare`, on finished runs."""

import shutil

import pandas as pd
import pytest
from helpers import ROOT, rewrite_record
from project import TINY
from scipy.stats import ttest_rel
from typer.testing import CliRunner

import divnorm
from divnorm.cli import app
from divnorm.errors import UserError
from divnorm.results.record import read_record

RECORDED = ROOT / "results/recorded"


def test_the_recorded_study_opens_and_agrees_with_its_table():
    study = divnorm.open_study(RECORDED / "laptop")
    table = pd.read_csv(RECORDED / "laptop/tables/table2.csv").set_index("model").validation
    last = study.history.query("dataset == 'cifar100' and epoch == 12").groupby("model").validation_accuracy.mean()
    final = study.runs.query("dataset == 'cifar100'").groupby("model").accuracy.mean()
    assert list(last[table.index]) == pytest.approx(list(table)) == list(final[table.index])
    assert len(divnorm.open_study(RECORDED / "laptop", sweep=True).runs.query("sweep_only")) == 9
    assert "epoch" not in study.measurement("gini") and "A1b" in set(study.claims.id)
    with pytest.raises(UserError, match="Did you mean 'laptop'"):
        divnorm.open_study(RECORDED / "lapto")


def test_an_opened_study_shows_only_its_own_whole_and_current_measurements(finished):
    finished.write("other.yaml", **TINY, analyses={"correlation": {"kind": "cosine"}})
    finished.snakemake("measure_correlation_cifar100", study="other.yaml")
    folder = finished / "results/tiny"
    pearson, cosine = (
        divnorm.open_study(folder.with_name(name)).measurement("correlation") for name in ("tiny", "other")
    )
    gathered = pd.read_csv(finished / "results/other/measurements/cifar100/correlation.csv")
    assert list(cosine.correlation) == pytest.approx(list(gathered.correlation)) != list(pearson.correlation)
    with pytest.raises(UserError, match="snakemake measure_activity"):
        divnorm.open_study(folder).measurement("activity")

    (origin,) = finished.folder.glob("results/runs/*/Batch-*/seed0/measurements/gini-*.json")
    origin.write_text(origin.read_text().replace('"code": "', '"code": "old'))
    with pytest.raises(UserError, match=r"out of date\. Run `snakemake measure_gini`"):
        divnorm.open_study(folder).measurement("gini")
    (origin.parents[1] / "model.safetensors").unlink()
    assert set(divnorm.open_study(folder).measurement("gini").query("older_code").model) == {"Batch"}
    origin.with_suffix(".csv").write_text("gini\n0.5\n")
    with pytest.raises(UserError, match="damaged"):
        divnorm.open_study(folder).measurement("gini")


def test_two_studies_are_compared_seed_by_seed(tmp_path):
    results = shutil.copytree(RECORDED, tmp_path / "results", ignore=shutil.ignore_patterns("measurements", "figures"))
    runs = pd.read_csv(results / "laptop/runs.csv").query("dataset == 'cifar100' and not sweep_only")
    (results / "other").mkdir()
    runs.query("model == 'DivisiveBatch'").assign(model="Batch")[::-1].to_csv(results / "other/runs.csv", index=False)
    arguments = ["compare", str(results / "other"), str(results / "laptop"), "--csv", str(tmp_path / "out.csv")]
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    accuracy, (row,) = (
        runs.pivot(index="seed", columns="model", values="accuracy"),
        pd.read_csv(arguments[-1]).itertuples(),
    )
    assert (row.low, row.high) == pytest.approx(
        tuple(ttest_rel(accuracy.DivisiveBatch, accuracy.Batch).confidence_interval())
    )
    assert f"{row.difference:+.2f}" in text and "initial_lam 10.0 against None" in text

    folder = results / runs.query("model == 'Batch' and seed == 1").folder.item()
    rewrite_record(folder, status="failed_to_learn")
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert f"{row.difference:+.2f}" in text and "includes seed 1, where Batch in laptop failed" in " ".join(
        text.split()
    )
    rewrite_record(folder, status="diverged", validation_accuracy=None, validation_accuracy_augmented=None)
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert "2 of 3" in " ".join(text.split()) and "leaves out seed 1" in " ".join(text.split())
    rewrite_record(folder, data=read_record(folder).data.model_copy(update={"fingerprint": "other"}))
    with pytest.raises(UserError, match="different images"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
