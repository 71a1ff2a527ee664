"""The runs under results/recorded/ open, and give their recorded numbers."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT
from project import Project

from divnorm import open_study
from divnorm.results.layer_probe import original_layers
from divnorm.workflow.code_hash import built_in_layers_hash

RECORDED = ROOT / "results/recorded"
LAPTOP = "--config", "study=laptop"


def assert_as_recorded(folder, *names, among=RECORDED / "laptop"):
    for name in names:
        (recorded,) = among.glob(f"{name}.csv*")
        pd.testing.assert_frame_equal(pd.read_csv(folder / f"{name}.csv"), pd.read_csv(recorded), obj=name)


@pytest.fixture
def recorded(tmp_path):
    project = Project.fresh(tmp_path)
    shutil.copytree(RECORDED / "runs", project / "results/runs")
    return project


def report_made_by(target, folder):
    project = Project.fresh(folder)
    shutil.copytree(RECORDED, project / "results/recorded")
    shutil.copytree(ROOT / "tools", project / "tools")
    make = [
        "make",
        "--no-print-directory",
        "-f",
        ROOT / "Makefile",
        target,
        f"BIN={Path(sys.executable).parent}",
        "INSTALLED=",
        "-o",
        "pyproject.toml",
    ]
    said = subprocess.run(make, cwd=folder, capture_output=True, text=True, check=True).stdout
    return project / said.split()[-1]


@pytest.mark.demo
def test_make_draws_the_recorded_study_with_the_recorded_numbers(tmp_path):
    report = report_made_by("recorded", tmp_path)
    drawn = [file for file in report.parent.glob("figures/*.csv") if "not_drawn" not in pd.read_csv(file)]
    assert report.read_text().count("<img") == len(drawn) > 30
    # Only the attacks and the search for the manifolds' rank have changed what they compute.
    assert set(re.findall(r"The code of (\w+) has changed", report.read_text())) == {
        "attacks",
        "manifolds_relu",
        "manifolds_other",
    }
    top = report.read_text().partition("<main>")[2].partition("<img")[0]
    assert len(re.sub("<.*?>", " ", top).split()) < 200
    names = [f"{path.parent.name}/{path.name.partition('.')[0]}" for path in RECORDED.glob("laptop/*/*.csv*")]
    assert len(names) == 33
    assert_as_recorded(report.parent, "claims", *names)


@pytest.mark.demo
def test_make_draws_the_five_pairs_with_the_recorded_numbers(tmp_path):
    drawn, among = report_made_by("recorded-pairs", tmp_path).parent, RECORDED / "batch-pairs"
    assert_as_recorded(drawn, "claims", "runs", "figures/effect_curve", "figures/alpha_beta", among=among)


@pytest.mark.demo
def test_make_draws_the_long_study_with_the_recorded_numbers(tmp_path):
    comparisons = "comparisons/cifar100/gratings", "comparisons/cifar100/corruptions"
    drawn = report_made_by("recorded-long", tmp_path).parent
    assert_as_recorded(drawn, "claims", "answer", "figures/effect", *comparisons, among=RECORDED / "long")
    on_cifar = [pd.read_csv(file) for file in drawn.glob("figures/cifar100/fig*.csv")]
    assert len(on_cifar) == 19 and not any("not_drawn" in numbers for numbers in on_cifar)
    assert pd.read_csv(drawn / "figures/fig07.csv").not_drawn[0] == "The study does not sweep this model."
    report = (drawn / "report.html").read_text()
    assert report.count("<img") == len(list(drawn.rglob("*.png"))) - 6  # those of the sweep are blank
    assert 'href="#fig26_cifar100"' in report and report.count("on a CPU") == 1


@pytest.mark.demo
def test_make_draws_the_runs_at_full_width_with_the_recorded_numbers(tmp_path):
    drawn = report_made_by("recorded-full", tmp_path).parent
    assert_as_recorded(drawn, "claims", "answer", among=RECORDED / "full-width")
    assert pd.read_csv(drawn / "figures/contrast_response.csv").model.nunique() == 8


@pytest.mark.demo
@pytest.mark.parametrize("name", ["lesions", "full-width-lesions"])
def test_make_draws_the_lesions_with_the_recorded_numbers(tmp_path, name):
    report = report_made_by(f"recorded-{name}", tmp_path)
    assert_as_recorded(report.parent, "figures/why", "comparison", among=RECORDED / name)
    assert 'id="why"' in report.read_text()


def test_the_recorded_results_stay_small_enough_to_clone():
    assert sum(path.stat().st_size for path in RECORDED.rglob("*") if path.is_file()) < 40e6


@pytest.mark.parametrize("name", ["laptop", "long", "batch-pairs"])
def test_open_study_marks_the_recorded_numbers_that_are_of_older_code(name):
    study = open_study(RECORDED / name)
    assert study.measurement("attacks").older_code.all() and "older_code" not in study.measurement("gini")


def test_redrawing_them_need_not_import_torch_to_probe_the_layers():
    assert original_layers()["code"] == built_in_layers_hash(), "run `python tools/renew_hashes.py layers`"


def test_recorded_runs_need_neither_training_nor_images(recorded):
    assert recorded.snakemake("table2", "fig06", *LAPTOP, study=None).jobs == {"table": 1, "figure": 1}
    assert_as_recorded(recorded / "results/laptop", "tables/table2", "figures/fig06")
    assert "no checksum recorded" in recorded.divnorm("explain", "fig06").text


def test_measurements_without_weights_outlive_any_edit_and_say_so(recorded):
    recorded.edit("src/divnorm/hardware.py", "This study expects a GPU", "A GPU is expected")
    recorded.edit("src/divnorm/analysis/activity.py", "raise ValueError(", 'raise ValueError("Sorry. " + ')
    recorded.edit("src/divnorm/analysis/sparsity.py", "    return index", "    return index / 2")
    outcome = recorded.snakemake("fig06", "claims", *LAPTOP, study=None)
    assert outcome.jobs == {"figure": 1, "claims": 1} and "code of activity" not in outcome.text
    assert outcome.text.count("The code of gini has changed, but the edit cannot take effect") == 1
    assert "Older code of divnorm.measure.gini" in recorded.divnorm("explain", "fig06", fails=True).text
    assert_as_recorded(recorded / "results/laptop", "figures/fig06")
    notes = " ".join(pd.read_csv(recorded / "results/laptop/claims.csv").note)
    assert "The code of gini has changed since it measured 24 runs" in notes and "code of activity" not in notes


def test_a_recorded_file_that_is_cut_short_is_named(recorded):
    for pattern, target in (("measurements/gini-*.csv", "fig06"), ("history.csv", "fig01")):
        (file,) = recorded.folder.glob(f"results/runs/cifar100/Batch-d82fd0ab05/seed1/{pattern}")
        file.write_bytes(file.read_bytes()[:-500])
        assert f"seed1/{pattern.partition('*')[0]}" in recorded.snakemake(target, *LAPTOP, study=None, fails=True).text
        assert file.exists() and not list(recorded.folder.glob("results/laptop/figures/*"))
