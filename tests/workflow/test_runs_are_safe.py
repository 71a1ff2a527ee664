"""A finished run is never trained again, and never lost."""

import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import yaml
from helpers import as_pickles, pictures


def reversed_keys(value):
    return {key: reversed_keys(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def test_forcing_deleting_and_purging_train_nothing(finished):
    before, table = finished.run_files(), (finished / "results/tiny/tables/table2.md").read_text()
    assert len(before) == 2 * 4
    assert finished.snakemake("table2", "-F").jobs == {"pack": 1, "train": 2, "table": 1}
    measurements = {path: path.read_bytes() for path in finished.folder.glob("results/runs/*/*/*/measurements/*")}
    finished.snakemake("table2", "fig06", "--delete-all-output")
    assert len(measurements) == 8 and measurements == {path: path.read_bytes() for path in measurements}
    assert not (finished / "results/tiny/tables/table2.md").exists()
    for folder in (".snakemake", "data", "my images"):
        shutil.rmtree(finished / folder)
    assert finished.snakemake("table2").jobs == {"table": 1}
    assert finished.run_files() == before
    assert (finished / "results/tiny/tables/table2.md").read_text() == table


def test_changes_that_do_not_matter_run_nothing(finished):
    targets = "table2", "fig01", "fig06", "fig28_cifar100"
    shutil.rmtree(finished / ".snakemake")
    shutil.copytree(finished / "data", finished / "moved data", copy_function=shutil.copy)
    shutil.rmtree(finished / "data")
    settings = yaml.safe_load((finished / "tiny.yaml").read_text())
    settings |= {"data_dir": "moved data", "threads": 2}
    finished.write("tiny.yaml", **reversed_keys(settings))
    finished.edit(
        "src/divnorm/analysis/sparsity.py", "# The i-th smallest", "# A new comment.\n    # The i-th smallest"
    )
    finished.edit("src/divnorm/figures/sheet.py", "A figure under construction", "Other words")
    assert finished.snakemake(*targets).jobs == {}

    shutil.rmtree(finished / "moved data")
    shutil.rmtree(finished / "my images")
    assert finished.snakemake(*targets).jobs == {}


def test_an_extended_study_trains_only_what_is_new(finished):
    before = finished.run_files()
    shutil.rmtree(finished / "data")
    models = {"BatchDivisive": ["batch", "divisive"]}
    finished.write("more.yaml", extends="tiny.yaml", models=models, only_models=["Batch", "BatchDivisive"], seeds=2)
    outcome = finished.snakemake("table2", study="more.yaml")
    assert outcome.jobs == {"pack": 1, "train": 3, "table": 1}
    assert before.items() <= finished.run_files().items()
    table = pd.read_csv(finished / "results/more/tables/table2.csv")
    assert table[["model", "runs"]].to_numpy().tolist() == [["Batch", 2], ["BatchDivisive", 2]]
    assert finished.snakemake("table2", "fig06").jobs == {}
    assert finished.snakemake("train_all", "-n", "--config", "sweep={models: []}", study="more.yaml").jobs == {}


def test_a_changed_setting_trains_into_a_new_folder_and_divergence_is_counted(finished):
    before = finished.run_files()
    outcome = finished.snakemake("table2", "fig06", "--config", "training={learning_rate: 1e12}", "only_models=Batch")
    assert outcome.jobs == {"train": 1, "table": 1, "gini": 1, "figure": 1}
    assert "learning_rate: 0.01 -> 1000000000000.0" in outcome.text and "new folders: Batch-" in outcome.text
    assert before.items() <= finished.run_files().items()
    assert len(list(finished.folder.glob("results/runs/cifar100/Batch-*"))) == 2
    assert "Runs: 1 diverged" in outcome.text
    assert pd.read_csv(finished / "results/tiny/runs.csv").status.tolist() == ["diverged"]
    assert "Batch is missing: 1 diverged" in (finished / "results/tiny/tables/table2.md").read_text()
    # Going back trains nothing, and does not leave the other setting's table.
    assert finished.snakemake("table2").jobs == {"table": 1}


def test_other_images_stop_the_workflow(finished):
    before = finished.run_files()
    shutil.rmtree(finished / "data")
    shutil.rmtree(finished / "my images")
    as_pickles(pictures(per_class=16, seed=1), finished / "my images")
    outcome = finished.snakemake("table2", "--config", "seeds=2", fails=True)
    assert "trained on other images" in outcome.text and "train" not in outcome.jobs
    assert "trained on other images" in finished.snakemake("table2", fails=True).text
    assert finished.run_files() == before


def test_a_deleted_run_is_missed(finished):
    shutil.rmtree(next(finished.folder.glob("results/runs/cifar100/Batch-*/seed0")))
    assert finished.snakemake("table2", "fig06", "-n").jobs == {"train": 1, "gini": 1, "table": 1, "figure": 1}


def test_a_run_that_lost_its_record_is_not_trained_over(finished):
    next(finished.folder.glob("results/runs/cifar100/Batch-*/seed0/run.json")).unlink()
    before = finished.run_files()
    assert "run.json is missing" in finished.snakemake("table2", fails=True).text
    assert finished.run_files() == before


def test_a_model_keeps_its_runs_under_any_name(finished):
    models = {"Renamed": ["batch"], "Twin": ["batch"]}
    finished.write("new.yaml", extends="tiny.yaml", models=models, only_models=list(models), seeds=2)
    assert finished.snakemake("table2", study="new.yaml").jobs == {"train": 1, "table": 1}
    table = pd.read_csv(finished / "results/new/tables/table2.csv")
    assert table.model.tolist() == list(models) and table.validation.nunique() == 1
    assert len(list(finished.folder.glob("results/runs/*/Batch-*/seed*"))) == 2


def test_a_killed_workflow_resumes_to_the_same_weights(empty):
    settings = "only_models=DivisiveBatch", "training={epochs: 12}", "save_every_seconds=0"
    process = empty.start("table2", "--config", *settings, start_new_session=True, stderr=subprocess.DEVNULL)
    while process.poll() is None and not list(empty.folder.glob("results/runs/*/*/*/resume-previous.safetensors")):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    empty.snakemake("--unlock")
    empty.snakemake("table2", "--config", *settings)
    empty.snakemake("table2", "--config", *settings, "results_dir=un disturbed", "save_every_seconds=999")
    resumed, whole = (next(empty.folder.glob(f"{name}/runs/*/*/seed0")) for name in ("results", "un disturbed"))
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    assert "resuming at epoch" in next(empty.folder.glob("results/tiny/logs/train/*/*/*.log")).read_text()


def test_no_trigger_reaches_finished_training(finished):
    finished.edit("workflow/rules/train.smk", "--threads {threads}", "--threads  {threads}")
    assert finished.snakemake("table2", "fig06", "-n", "--config", "sources={cifar100: null}").jobs == {}


def test_another_study_leaves_the_receipts_of_this_ones_data(finished):
    (receipt,) = finished.folder.glob(".snakemake/divnorm/*/cifar100/*.packed")
    finished.snakemake("table2", "-n", "--config", "data_dir=elsewhere", "training={epochs: 2}")
    assert receipt.exists()
