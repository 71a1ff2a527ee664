"""What a change makes again: all that it affects, and nothing else."""

import os
import re
import shutil

import pandas as pd
import pytest
from helpers import rewrite_record
from PIL import Image

from divnorm import load_model
from divnorm.files import short_hash
from divnorm.results.record import read_record

TARGETS = "table2", "fig01", "fig06", "fig28_cifar100"
GINI = "src/divnorm/analysis/sparsity.py"


def drawn(project, study="tiny"):
    return pd.read_csv(project / f"results/{study}/figures/fig06.csv")["mean"].tolist()


def test_an_edit_of_an_analysis_and_its_revert(finished):
    original, runs = drawn(finished), finished.run_files()
    finished.edit(GINI, "    return index", "    return index / 2")
    shutil.rmtree(finished / ".snakemake")
    assert set(finished.snakemake(*TARGETS).jobs) == {"gini", "figure"}
    assert drawn(finished) == pytest.approx([value / 2 for value in original])
    finished.edit(GINI, "    return index / 2", "    return index")
    assert set(finished.snakemake(*TARGETS).jobs) == {"gini", "figure"}
    assert drawn(finished) == original
    assert finished.snakemake(*TARGETS).jobs == {}
    assert finished.run_files() == runs


def test_an_edit_of_a_figure_redraws_only_that(finished):
    image = finished / "results/tiny/figures/fig06.png"
    original = image.read_bytes()
    finished.edit("src/divnorm/figures/sparsity.py", "Sparsity after", "Sparseness after")
    outcome = finished.snakemake(*TARGETS)
    assert outcome.jobs == {"figure": 1} and re.search("reason: .*/its-code-changed", outcome.log)
    assert image.read_bytes() != original
    finished.edit("src/divnorm/figures/sparsity.py", "Sparseness after", "Sparsity after")
    assert finished.snakemake(*TARGETS).jobs == {"figure": 1}
    assert image.read_bytes() == original
    finished.edit("src/divnorm/figures/style.py", '"font.size": 8', '"font.size": 9')
    assert finished.snakemake(*TARGETS, "-n").jobs == {"figure": 3}


def test_the_style_and_a_matplotlibrc_are_obeyed(finished):
    (finished / "matplotlibrc").write_text("savefig.dpi: 50\n")
    finished.snakemake("fig01", "--config", "style={width: 5.5, font: serif}")
    assert Image.open(finished / "results/tiny/figures/fig01.png").width == 275
    assert b"DejaVuSerif" in (finished / "results/tiny/figures/fig01.pdf").read_bytes()
    (finished / "matplotlibrc").unlink()
    assert finished.snakemake("fig01", "-n", "--config", "style={width: 5.5, font: serif}").jobs == {"figure": 1}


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
    assert finished.snakemake("measure_norm", study="own.yaml").jobs == {"my_norm": 1, "measure_norm_cifar100": 1}
    (row,) = pd.read_csv(finished / "results/own/measurements/cifar100/norm.csv").itertuples()
    assert row.norm == pytest.approx(
        load_model(finished / "results/runs" / row.run).block2.conv.weight.norm().item() ** 2
    )
    assert 100 * row.right / 32 == pd.read_csv(finished / "results/own/runs.csv").accuracy[0]
    finished.edit("helper.py", "2", "4")
    assert finished.snakemake("measure_norm", "-n", study="own.yaml").jobs == {"my_norm": 1, "measure_norm_cifar100": 1}


def test_figures_are_redrawn_from_a_copy_without_weights(finished):
    original = drawn(finished)
    (finished / "results").rename(finished / "far away")
    only_text = shutil.ignore_patterns("*.safetensors", "*.png", "*.pdf", "*.log", ".*")
    shutil.copytree(finished / "far away", finished / "results", ignore=only_text, copy_function=shutil.copy)
    shutil.rmtree(finished / "data")
    shutil.rmtree(finished / "my images")
    assert finished.snakemake("fig06").jobs == {"figure": 1}
    assert drawn(finished) == original
    finished.edit(GINI, "    return index", "    return index / 2")
    assert finished.snakemake("fig06").jobs == {"figure": 1} and drawn(finished) == original
    outcome = finished.snakemake("fig06", "-R", "gini", fails=True)
    assert "Copy the weights here" in outcome.text and outcome.jobs == {}


def test_only_an_edit_that_can_change_a_number_measures_again(finished):
    finished.edit("src/divnorm/hardware.py", "This study expects a GPU", "A GPU is expected")
    finished.edit("src/divnorm/train/member.py", "STEPS_BETWEEN_CHECKS = 50", "STEPS_BETWEEN_CHECKS = 40")
    assert finished.snakemake(*TARGETS, "-n").jobs == {}
    finished.edit("src/divnorm/data/images.py", "PHOTO_SIZE = 224", "PHOTO_SIZE = 200")
    assert finished.snakemake(*TARGETS, "-n").jobs.keys() == {"gini", "correlation", "figure"}


def test_purged_data_are_packed_for_the_jobs_that_need_them_and_no_others(finished):
    for folder in finished.folder.glob("results/runs/*/*/seed0"):  # as if the project had not been moved
        source = short_hash(os.path.realpath(finished / "my images"))
        rewrite_record(folder, data=read_record(folder).data.model_copy(update={"source": source}))
    finished.snakemake(*TARGETS)
    shutil.rmtree(finished / "data")
    next(finished.folder.glob("results/runs/*/Batch-*/*/measurements/gini-*.csv")).unlink()
    (finished / "results/tiny/figures/fig01.png").unlink()
    assert finished.snakemake(*TARGETS).jobs == {"pack": 1, "gini": 1, "figure": 2}


def test_a_forced_measurement_is_really_made_again(finished):
    (origin,) = finished.folder.glob("results/runs/*/Batch-*/*/measurements/correlation-*.json")
    written = origin.stat().st_mtime_ns
    assert finished.snakemake("fig28_cifar100", "-R", "correlation").jobs == {"correlation": 2, "figure": 1}
    assert origin.stat().st_mtime_ns > written


def test_a_measurement_made_by_other_code_is_made_again(finished):
    origin = next(finished.folder.glob("results/runs/*/Batch-*/*/measurements/gini-*.json"))
    finished.edit(origin.relative_to(finished.folder), '"code": "', '"code": "other')
    outcome = finished.snakemake(*TARGETS, "-n")
    assert outcome.jobs == {"gini": 1, "figure": 1} and re.search("reason: .*/its-code-changed", outcome.text)


def test_a_run_that_another_study_trained_anew_reaches_the_table(finished):
    shutil.rmtree(next(finished.folder.glob("results/runs/cifar100/Batch-*")))
    finished.snakemake("table2", "--config", "name=other")
    assert finished.snakemake("table2", "-n").jobs == {"table": 1}


def test_a_run_replaced_by_an_older_copy_is_noticed(finished):
    record = next(finished.folder.glob("results/runs/*/Batch-*/*/run.json"))
    rewrite_record(record.parent, status="failed_to_learn")
    os.utime(record, (0, 0))
    assert finished.snakemake("table2", "fig06", "-n").jobs == {"table": 1, "figure": 1}


def test_fewer_runs_redraw_a_figure_that_snakemake_does_not_remember(finished):
    shutil.rmtree(finished / ".snakemake")
    assert finished.snakemake("fig01", "-n", "--config", "only_models=Batch").jobs == {"figure": 1}


def test_what_was_drawn_of_a_data_set_that_is_left_out_is_set_aside(finished):
    outputs, runs = finished / "results/tiny", finished.run_files()
    table = (outputs / "tables/table2.md").read_text()
    outcome = finished.snakemake("table2", "--config", "datasets={cifar100: null, imagenet: imagenette}")
    assert outcome.jobs == {"table": 1} and "are not current" in outcome.text
    assert (outputs / "left-out/tables/table2.md").read_text() == table
    assert "left out" in (outputs / "tables/table2.md").read_text()
    assert not list(outputs.glob("figures/**/*.*")) and (outputs / "left-out/figures/cifar100/fig28.png").exists()
    assert finished.run_files() == runs


def test_forcing_a_mere_target_reaches_what_it_stands_for(finished):
    finished.snakemake("measure_gini")
    assert finished.snakemake("measure_gini", "-f", "-n").jobs == {"measure_gini_cifar100": 1}


def test_a_changed_file_is_noticed_when_its_sibling_is_missing(finished):
    (finished / "results/tiny/figures/fig06.png").unlink()
    (finished / "results/tiny/figures/fig06.csv").write_text("")
    assert finished.snakemake("results/tiny/figures/fig06.csv", "-n").jobs == {"figure": 1}
