"""What a change makes again: all that it affects, and nothing else."""

import os
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from divnorm import load_model

TARGETS = "table2", "fig01", "fig06", "fig28_cifar100"
GINI = "src/divnorm/analysis/sparsity.py"


def drawn(project, study="tiny"):
    return pd.read_csv(project / f"results/{study}/figures/fig06.csv")["mean"].tolist()


def test_an_edit_of_an_analysis_and_its_revert(finished):
    original, runs = drawn(finished), finished.run_files()
    finished.edit(GINI, "    return index", "    return index / 2")
    shutil.rmtree(finished / ".snakemake")
    assert finished.snakemake(*TARGETS).jobs == {"gini": 2, "figure": 1}
    assert drawn(finished) == pytest.approx([value / 2 for value in original])
    finished.edit(GINI, "    return index / 2", "    return index")
    assert finished.snakemake(*TARGETS).jobs == {"gini": 2, "figure": 1}
    assert drawn(finished) == original
    assert finished.snakemake(*TARGETS).jobs == {}
    assert finished.run_files() == runs


def test_an_edit_of_a_figure_redraws_only_that(finished):
    image = finished / "results/tiny/figures/fig06.png"
    original = image.read_bytes()
    finished.edit("src/divnorm/figures/sparsity.py", "Sparsity after", "Sparseness after")
    assert finished.snakemake(*TARGETS).jobs == {"figure": 1}
    assert image.read_bytes() != original
    finished.edit("src/divnorm/figures/sparsity.py", "Sparseness after", "Sparsity after")
    assert finished.snakemake(*TARGETS).jobs == {"figure": 1}
    assert image.read_bytes() == original
    finished.edit("src/divnorm/figures/style.py", "PAGE_WIDTH = 7.0", "PAGE_WIDTH = 6.0")
    assert finished.snakemake(*TARGETS, "-n").jobs == {"figure": 3}


def test_two_studies_keep_their_analyses_apart(finished):
    original = drawn(finished)
    finished.write("shift.yaml", extends="tiny.yaml", analyses={"gini": {"signed": "shift"}})
    assert finished.snakemake("fig06", study="shift.yaml").jobs == {"gini": 2, "figure": 1}
    assert finished.snakemake(*TARGETS).jobs == {}
    assert drawn(finished) == original != drawn(finished, "shift")


def test_a_users_own_measurement(finished):
    (finished / "helper.py").write_text("POWER = 2\n")
    (finished / "mine.py").write_text(
        "import helper\n\n"
        "def norm(checkpoint, *, block):\n"
        "    weights = checkpoint.weights(f'block{block}.conv.weight')\n"
        "    right = sum(int((checkpoint.model(x).argmax(1) == y).sum()) for x, y in checkpoint.batches())\n"
        "    return [{'norm': (weights**helper.POWER).sum(), 'right': right}]\n"
    )
    own = {"norm": {"function": "mine:norm", "settings": {"block": 2}}}
    finished.write("own.yaml", extends="tiny.yaml", measurements=own, only_models=["Batch"])
    assert finished.snakemake("measure_norm", study="own.yaml").jobs == {"my_norm": 1, "gather": 1}
    (row,) = pd.read_csv(finished / "results/own/measurements/cifar100/norm.csv").itertuples()
    assert row.norm == pytest.approx(
        load_model(finished / "results/runs" / row.run).block2.conv.weight.norm().item() ** 2
    )
    assert 100 * row.right / 32 == pd.read_csv(finished / "results/own/runs.csv").accuracy[0]
    finished.edit("helper.py", "2", "4")
    assert finished.snakemake("measure_norm", "-n", study="own.yaml").jobs == {"my_norm": 1, "gather": 1}


def test_figures_are_redrawn_from_a_copy_without_weights(finished):
    original = drawn(finished)
    (finished / "results").rename(finished / "far away")
    only_text = shutil.ignore_patterns("*.safetensors", "*.png", "*.pdf", "*.log", ".*")
    shutil.copytree(finished / "far away", finished / "results", ignore=only_text, copy_function=shutil.copy)
    shutil.rmtree(finished / "data")
    assert finished.snakemake("fig06").jobs == {"figure": 1}
    assert drawn(finished) == original
    finished.edit(GINI, "    return index", "    return index / 2")
    assert "Copy the weights here" in finished.snakemake("fig06", fails=True).text
    assert len(list(finished.folder.glob("results/runs/*/*/*/measurements/gini-*.csv"))) == 2


def test_deleting_the_receipts_measures_nothing_again(finished):
    for pattern in ("results/runs/*/*/*/receipt.json", "data/*.receipt.json", "results/runs/*/*/*/model.safetensors"):
        files = list(finished.folder.glob(pattern))
        assert files
        for file in files:
            file.unlink()
    shutil.rmtree(finished / "results/tiny")
    assert finished.snakemake(*TARGETS).jobs == {"train": 2, "table": 1, "figure": 3}  # train writes only receipts
    assert finished.snakemake(*TARGETS, "-n").jobs == {}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize(("arguments", "most_nodes"), [(["fig06", "--dag"], 7), (["all_figures", "--rulegraph"], 10)])
def test_graphs_go_through_dot(arguments, most_nodes, finished):
    graph = finished.snakemake(*arguments).stdout
    svg = ElementTree.fromstring(
        subprocess.run(["dot", "-Tsvg"], input=graph, text=True, capture_output=True, check=True).stdout
    )
    nodes = [node.findtext("{*}text") for node in svg.iterfind(".//{*}g[@class='node']")]
    assert {"pack", "train", "gini", "figure"} <= set(nodes) and len(nodes) <= most_nodes


def test_a_measurement_made_by_other_code_is_made_again_under_an_unchanged_stamp(finished):
    origin = next(finished.folder.glob("results/runs/*/*/*/measurements/gini-*.json"))
    finished.edit(origin.relative_to(finished.folder), '"code": "', '"code": "other')
    assert finished.snakemake(*TARGETS, "-n").jobs == {"gini": 1, "figure": 1}


def test_a_run_that_another_study_trained_anew_reaches_the_table(finished):
    shutil.rmtree(next(finished.folder.glob("results/runs/cifar100/Batch-*")))
    finished.snakemake("table2", "--config", "name=other")
    assert finished.snakemake("table2", "-n").jobs == {"table": 1}


def test_a_run_replaced_by_an_older_copy_is_noticed(finished):
    record = next(finished.folder.glob("results/runs/*/Batch-*/*/run.json"))
    finished.edit(record.relative_to(finished.folder), '"learned"', '"failed_to_learn"')
    os.utime(record, (0, 0))
    assert finished.snakemake("table2", "fig06", "-n").jobs == {"table": 1, "figure": 1}


def test_forcing_a_target_redraws_it_and_a_dry_run_changes_no_result(finished):
    listing = (finished / "results/tiny/runs.csv").read_text()
    finished.snakemake("table2", "-n", "--config", "seeds=3")
    assert (finished / "results/tiny/runs.csv").read_text() == listing
    assert finished.snakemake("fig06", "-f", "-n").jobs == {"figure": 1}
