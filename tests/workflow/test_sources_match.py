"""A result that is damaged, or does not match its sources, is made again or stops the workflow. It is never shown."""

import hashlib
import json
import os
import re
import shutil
import time

import numpy as np
import pytest
import yaml
from helpers import as_pickles, pictures
from safetensors.numpy import load_file, save_file

from divnorm import open_study
from divnorm.cli.explain import _newest
from divnorm.errors import UserError
from divnorm.results.output import write_output_record

TARGETS = "table2", "fig01", "fig06", "fig28_cifar100"
RUN = "results/runs/*/Batch-*/seed0"
LAYER = (
    "import torch\n\nclass Mine(torch.nn.Module):\n    def __init__(self, channels):\n        super().__init__()\n\n"
)


def one(project, pattern):
    (path,) = project.folder.glob(pattern)
    return path


def outputs(project):
    return {path: path.read_bytes() for path in project.folder.glob("results/tiny/[ft]*/**/[!.]*.*")}


def halve(path):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[: len(lines) // 2]))


def test_cheap_results_that_are_damaged_are_made_again(finished):
    before = outputs(finished)
    halve(one(finished, f"{RUN}/measurements/gini-*.csv"))
    one(finished, f"{RUN}/measurements/correlation-*.json").write_bytes(bytes(100))
    halve(finished / "results/tiny/tables/table2.md")
    (finished / "results/tiny/figures/.fig01.json").write_text("{")
    assert finished.snakemake(*TARGETS).jobs == {"gini": 1, "correlation": 1, "table": 1, "figure": 3}
    assert outputs(finished) == before


@pytest.mark.parametrize("name", ["history.csv", "predictions.csv", "run.json", "model.safetensors"])
def test_a_changed_file_of_a_run_stops_the_workflow(name, finished):
    path = one(finished, RUN) / name
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    if name == "model.safetensors":
        weights = load_file(path)
        save_file(weights | {"block1.conv.weight": np.negative(weights["block1.conv.weight"])}, path)
    elif name == "run.json":
        finished.edit(path, '"validation_accuracy": ', '"validation_accuracy": 1')
    else:
        path.write_text("")
    os.utime(path, ns=times)
    outcome = finished.snakemake("fig06", fails=True)
    assert f"Error: {path.relative_to(finished.folder)}" in outcome.text and "Restore it" in outcome.text


def test_runs_of_an_edited_built_in_layer_are_refused_or_only_redrawn(finished):
    finished.edit("src/divnorm/nn/norms.py", "nn.BatchNorm2d(channels)", "nn.BatchNorm2d(channels, eps=0.1)")
    outcome = finished.snakemake(*TARGETS, fails=True)
    assert "the code of `batch`" in outcome.text and outcome.jobs == {}
    for weights in finished.folder.glob("results/runs/*/*/*/model.safetensors"):
        weights.unlink()
    assert "layers have been edited since" in finished.divnorm("explain", "fig06", fails=True).text
    finished.prefix = ["env", "PYTHONPROFILEIMPORTTIME=1"]
    text = finished.snakemake(*TARGETS, "-n").text
    assert "the edit cannot take effect" in text
    assert re.search(r"\| +divnorm.workflow.start$", text, re.M) and not re.search(r"\| +torch$", text, re.M)


def test_runs_of_a_users_edited_layer_are_refused_until_they_are_declared_the_same(finished):
    (finished / "layers.py").write_text(f"{LAYER}    def forward(self, a):\n        return a\n")
    own = {"extends": "tiny.yaml", "models": {"Mine": ["batch", "layers:Mine"]}, "only_models": "Mine"}
    finished.write("own.yaml", **own)
    finished.snakemake("train_all", study="own.yaml")
    finished.edit("layers.py", "return a", "return 1 * a")
    finished.write("own.yaml", **own, seeds=2)
    outcome = finished.snakemake("table2", study="own.yaml", fails=True)
    assert "other code of your layer" in outcome.text and outcome.jobs == {}
    finished.write("own.yaml", **own, seeds=2, **yaml.safe_load(re.search("`(same_layer_code.*?)`", outcome.text)[1]))
    assert finished.snakemake("table2", study="own.yaml").jobs == {"train": 1, "table": 1}

    # The reader checks too: the layer may be edited while jobs are queued, and a notebook does not have it.
    listing = finished / "results/own/study.json"
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"same_layer_code": []}))
    with pytest.raises(UserError, match="other code of your layer"):
        open_study(listing.parent)


@pytest.mark.parametrize("place", ["Batch-*/seed1", "DivisiveBatch-*/seed0"])
def test_a_run_in_the_place_of_another_is_refused(place, finished):
    folder, seed = place.split("/")
    wrong = one(finished, f"results/runs/*/{folder}") / seed
    shutil.copytree(one(finished, RUN), wrong, dirs_exist_ok=True)
    text = finished.snakemake("table2", "-n", "--config", "seeds=2", fails=True).text
    assert f"{wrong.relative_to(finished.folder)} holds another run" in text and "seed 0 of Batch" in text
    if seed == "seed0":
        with pytest.raises(UserError, match="holds another run"):
            open_study(finished / "results/tiny")


def test_other_images_under_the_same_name_do_not_get_this_packing(finished):
    as_pickles(pictures(per_class=16, seed=1), finished / "other images")
    shutil.rmtree(finished / ".snakemake")  # the table is finished, and Snakemake has no reason of its own to look
    outcome = finished.snakemake("table2", "--config", "sources={cifar100: other images}", fails=True)
    assert "holds other images" in outcome.text and outcome.jobs == {"pack": 1}
    assert finished.snakemake("table2", "-n").jobs == {}


def test_other_images_in_another_data_folder_do_not_get_these_runs(finished):
    as_pickles(pictures(per_class=16, seed=1), finished / "other images")
    finished.write("other.yaml", extends="tiny.yaml", sources={"cifar100": "other images"}, data_dir="elsewhere")
    assert "trained on other images" in finished.snakemake("table2", study="other.yaml", fails=True).text
    assert not (finished / "results/other/tables").exists()
    # The same images from another place are found to be the same.
    shutil.copytree(finished / "my images", finished / "a copy")
    finished.write("same.yaml", extends="tiny.yaml", sources={"cifar100": "a copy"}, data_dir="third")
    assert finished.snakemake("table2", study="same.yaml").jobs == {"pack": 1, "table": 1}


def test_times_in_the_future_neither_lose_an_output_nor_hide_damage(finished):
    before = outputs(finished)
    shutil.rmtree(finished / ".snakemake")
    halve(finished / "results/tiny/tables/table2.md")
    for suffix in ("png", "pdf", "csv"):
        (finished / f"results/tiny/figures/fig06.{suffix}").unlink()
    later = time.time() + 3600
    for path in (finished / "results").rglob("*"):
        os.utime(path, (later, later))
    assert finished.snakemake(*TARGETS).jobs == {"table": 1, "figure": 1}
    assert outputs(finished) == before and finished.snakemake(*TARGETS, "-n").jobs == {}


def test_explain_lists_what_is_behind_a_figure_and_notices_a_change(finished):
    text, run = finished.divnorm("explain", "fig06").text, one(finished, RUN)
    weights = hashlib.sha256((run / "model.safetensors").read_bytes()).hexdigest()
    fingerprint = json.loads(one(finished, "data/*/manifest.json").read_text())["fingerprint"]
    facts = str(run.relative_to(finished.folder)), weights[:12], fingerprint[:12], "epochs=3", '"signed": "abs"'
    assert [
        fact for fact in (*facts, "divnorm.measure.gini:measure", "figures.sparsity:by_operation") if fact not in text
    ] == []
    assert "correlation" in finished.divnorm("explain", "fig28_cifar100", "tiny.yaml").text
    assert "Make it first" in finished.divnorm("explain", "fig17", fails=True).text
    finished.edit("src/divnorm/analysis/sparsity.py", "    return index", "    return index / 2")
    assert "would run these rules again: gini, fig06" in finished.divnorm("explain", "fig06", fails=True).text
    halve(one(finished, f"{RUN}/measurements/gini-*.csv"))
    assert "OUT OF DATE" in finished.divnorm("explain", "fig06", fails=True).text


def test_explain_finds_a_comparison(tmp_path):
    (output := tmp_path / "comparisons/cifar100/gini.png").parent.mkdir(parents=True)
    write_output_record([output], {"labels": {"part": "cifar100"}}, {})
    assert _newest("compare_gini_cifar100", tmp_path) == output.with_suffix(".json")
