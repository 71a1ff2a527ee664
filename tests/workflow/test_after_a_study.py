"""`open_study`, `divnorm compare` and `divnorm prune`, on finished runs."""

import shutil
import warnings

import pandas as pd
import pytest
from filelock import FileLock
from helpers import ROOT, rewrite_record
from project import TINY
from rich.filesize import decimal
from scipy.stats import ttest_rel
from typer.testing import CliRunner

import divnorm
from divnorm.cli import app
from divnorm.errors import UserError
from divnorm.results.record import read_record

RECORDED = ROOT / "results/recorded"


@pytest.fixture
def command(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).output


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
    with warnings.catch_warnings(action="error"), pytest.raises((UserError, UserWarning), match="measure_gini"):
        divnorm.open_study(folder).measurement("gini")  # which of the two depends on whether DivisiveBatch learned
    (origin.parents[1] / "model.safetensors").unlink()
    with pytest.warns(UserWarning, match="older code, and their weights are gone"):
        assert "Batch" in set(divnorm.open_study(folder).measurement("gini").model)
    origin.with_suffix(".csv").write_text("gini\n0.5\n")
    with pytest.raises(UserError, match="damaged"):
        divnorm.open_study(folder).measurement("gini")
    (folder / "study.json").unlink()  # as an earlier release left it
    with pytest.raises(UserError, match="several settings"):
        divnorm.open_study(folder).measurement("correlation")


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
    assert f"{row.difference:+.2f}" in text and "initial lam 10.0 against None" in text

    folder = results / runs.query("model == 'Batch' and seed == 1").folder.item()
    rewrite_record(folder, status="failed_to_learn")
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert "2 of 3" in text and "leaves out seed 1" in text
    rewrite_record(folder, data=read_record(folder).data.model_copy(update={"fingerprint": "other"}))
    with pytest.raises(UserError, match="different images"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_prune_deletes_only_when_told_and_only_what_is_not_needed(finished, command):
    finished.write("less.yaml", **TINY | {"only_models": ["Batch"]})
    before, (spare,) = finished.run_files(), finished.folder.glob("results/runs/*/DivisiveBatch-*/seed0")
    (packed,) = finished.folder.glob("data/cifar100-*")
    old_packing = shutil.copytree(packed, packed.with_name("cifar100-0123456789"))
    size = sum(path.stat().st_size for folder in (spare, old_packing) for path in folder.rglob("*") if path.is_file())
    assert "DivisiveBatch" not in command("prune")
    listed = command("prune", "less.yaml")
    assert spare.parent.name in listed and "/Batch-" not in listed and f"would free {decimal(size)}." in listed
    for arguments, message in ((["--delete"], "Name the studies"), (["less.yaml", "--delete"], "of tiny lists")):
        with pytest.raises(UserError, match=message):
            command("prune", *arguments)
    with FileLock(spare / ".lock"):
        assert "a job is writing it" in command("prune", "less.yaml", "--delete", "--force")
    assert finished.run_files() == before and not old_packing.exists()
    command("prune", "less.yaml", "--delete", "--force")
    assert finished.run_files() == {path: facts for path, facts in before.items() if "Divisive" not in str(path)}
    assert not spare.parent.exists() and packed.exists()
